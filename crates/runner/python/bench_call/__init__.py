"""Times the function that a recipe's `call` names, and saves the results of a few of its calls.

It imports no framework itself, and only looks for those that the user's code has imported.
"""


class Refusal(Exception):
    """The case or its function cannot be timed honestly. The message names the fix."""
