"""Managed Agents, served from the operator's database.

    definition, toolset, roster, environment    what a client may save              (pure)
    state, session, inputs, replies, delegation what each event does to a session   (pure)
    tables, storage, log, paging                sealed rows
    prompt, step                                one call of the turn engine
    runs                                        DBOS, which sees that every step is taken
    feed                                        stored events, on their way to streams
    api                                         the routes

A session changes only in `Log.commit`. One transaction stores the events, the transcript, the next
piece of work and the workflow that will do it, so a crash leaves either all of them or none.
"""
