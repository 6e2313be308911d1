"""The web, as far as the operator lets a model see it.

    access       the one object that the tools use
    providers/   search services, and the operator's own folder
    fetcher      a URL -> domains -> robots -> download -> parsers -> a page
    indexing     listing -> parsers -> the folder's index
    passages     the parts of a text that bear on a query

Nothing here knows the Messages API. This file imports nothing, so that parser processes start fast.
"""
