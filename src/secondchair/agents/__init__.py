"""Managed Agents, served from the operator's database.

    definition, toolset, roster, environment    what a client may save                  (pure)
    state, draft, turns                         a session, and what its threads do next (pure)
    inputs, outcomes, delegation                what an event or a reply does to it     (pure)
    conversation, compaction                    what the model reads of a transcript    (pure)
    tables, storage, rows, journal, paging      sealed rows
    prompt, web_tools, vetting                  an agent as a Messages request
    job, step, metering, previews               one call of the turn engine
    runs                                        DBOS, which sees that every step is taken
    feed                                        stored events, on their way to streams
    services, runtime, api                      a worker's share of all this, and the routes

A session changes only in `Journal.commit`. One transaction stores the events, the transcript, the
next piece of work and the workflow that will do it, so a crash leaves all of them or none.
"""
