"""The programs that run inside a runner, each in its own language.

A wrapper reads requests from descriptor 3 and writes replies to descriptor 4, one line each, so
that a script's printing cannot reach them. It writes, in this order:

    up                       the runtime has started, and no code of the script has run yet
    loaded {...}             the script is loaded: {"parameters": [{"name", "required"}],
                             "takes_rest"} where only reflection can tell, otherwise {}
    result <JSON>            once for each request, which is a JSON object of arguments

In place of `loaded` or `result` it may write `error {"name", "message", "stack", "code",
"classes", "line"}`, where all but the first two are optional.
"""
