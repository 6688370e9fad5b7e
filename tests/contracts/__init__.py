"""The cases of ``tests/test_contract.py``. A module joins with a file here that defines ``CASES``.

``CASES`` maps a name to a function of no arguments that returns ``(function, model, array)``.
``function(model, array)`` returns floats, and ``array`` is one unbatched float input.
"""
