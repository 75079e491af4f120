"""One module for each kind of fault. Each reads the ledger and drafts findings."""
