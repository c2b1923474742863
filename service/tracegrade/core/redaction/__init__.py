"""Finding private values, and replacing them."""
