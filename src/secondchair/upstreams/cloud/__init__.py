"""What the clouds share. Each serves the Messages API behind its own address and credentials.

platform      one call: fit the request, sign in, post, and hand back the Claude API's format
dialect       the request as a platform takes it
credentials   vendors' credential libraries, kept off the event loop
amazon        AWS regions, credentials and signatures
errors        their errors as Anthropic's, with no account in them
replies       their streams as Anthropic's
eventstream   AWS's binary frames
"""
