"""The database, and what the gateway keeps in it: the ledger, keys and rate counters.

    Record --prices--> Entry --> Totals --> ledger --> reports

SQLAlchemy takes as long to import as the rest of the gateway takes to start. `entry`, `key`,
`layout`, `prices` and `totals` do without it; the server imports the others once it is listening.
"""
