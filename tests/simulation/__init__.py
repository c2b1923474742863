"""The whole path, from source topics to the ledger, on an in-memory log and a virtual clock."""
