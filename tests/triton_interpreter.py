"""Spares Triton's interpreter two chores that change no result and take most of its time."""

import dataclasses

from triton.runtime import interpreter


def speed_up_interpreter(patch):
    """`patch` is pytest's monkeypatch."""
    # It works out whether each integer operation overflows, and only its debug mode looks.
    builder = interpreter.interpreter_builder
    patch.setattr(builder, "options", dataclasses.replace(builder.options, sanitize_overflow=False))

    # It redirects all of triton.language at every call of a helper, though once a launch is enough.
    redirect = interpreter._patch_lang
    launch = interpreter.GridExecutor.__call__
    redirected = set()

    def redirect_once(function):
        if function.__module__ in redirected:
            return None
        redirected.add(function.__module__)
        return redirect(function)

    def launch_afresh(*arguments, **options):
        redirected.clear()
        return launch(*arguments, **options)

    patch.setattr(interpreter, "_patch_lang", redirect_once)
    patch.setattr(interpreter.GridExecutor, "__call__", launch_afresh)
