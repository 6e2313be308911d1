"""The web_search and web_fetch tools.

    search, fetch   one call each: limits, the public result, and what the executor reads of it
    definitions     what a request may declare
    provenance      which URLs the model may fetch
    secrets         keys and passwords in a URL
    documents       fetched PDFs, among the client's own documents
    citing          the executor's text, cut into sentences as it streams
    evidence        the passage that a sentence was drawn from
    printed         the passages that filter code passed on

Results reach the executor as plain text, and citations are found here afterwards. So they work the
same on every upstream, and the client's own search results and documents keep their indexes and
their citation settings.
"""
