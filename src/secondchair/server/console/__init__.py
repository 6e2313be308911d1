"""`/console`: a read-only view of the ledger, drawn on the server, with no scripts."""
