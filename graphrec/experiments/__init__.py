"""The verbs: ``fit``, ``inspect``, ``compare`` and ``tune``.

Nothing is imported here, so that the command line can read a config file without torch.
"""
