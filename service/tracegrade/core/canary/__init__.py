"""Whether one value of a field does worse than another, however often that is asked."""
