"""What a trace's spans say: its model calls, tools, input and output."""
