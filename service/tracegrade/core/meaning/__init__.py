"""What texts are about: vectors, groups and new topics."""
