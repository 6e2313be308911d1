"""Parts of the standard library that the interpreter lacks, in the Python that it has.

The gateway never imports these files. `sandbox.modules` hands their text to a sandbox.
"""
