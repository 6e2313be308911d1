"""From a request to the features that it uses, and from those to a plan or a refusal. No I/O."""
