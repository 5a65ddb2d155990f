"""Reads what a script or service task is bound to."""

import posixpath
import re
from dataclasses import replace
from datetime import timedelta

from orvanta.model import time
from orvanta.model.definition import CeleryCall, ExceptionMapping, HandlerCall, ScriptCall, Work
from orvanta.model.document import ORVANTA, VENDORS, Tag
from orvanta_executors import (
    LANGUAGES,
    Language,
    Script,
    ScriptError,
    find_language,
    language_for_path,
    read_signature,
)

DEFAULT_RETRIES = 2
MAX_RETRIES = 10_000
DEFAULT_RETRY_DELAY = timedelta(seconds=1)
DEFAULT_TIMEOUT = timedelta(minutes=15)
MAX_DURATION = timedelta(days=3660)
MAX_SCRIPT_CHARACTERS = 4 * 2**20
BINDINGS = ("scriptPath", "handler", "celeryTask")


def read_work(task: Tag) -> Work | None:
    call = _call(task)
    retries = _retries(task)
    delay, timeout = _duration(task, "retryDelay"), _duration(task, "timeout")
    mappings = tuple(_exception_mapping(t) for t in task.extensions("mapException", *VENDORS))
    if timeout == timedelta(0):
        task.refuse("invalid_attribute", "has an orvanta:timeout of zero")
    if call is None:
        return None
    is_program = (
        not call.is_query if isinstance(call, ScriptCall) else isinstance(call, HandlerCall)
    )
    return Work(
        call,
        is_program,
        retries=(DEFAULT_RETRIES if is_program else 0) if retries is None else retries,
        retries_timeouts=retries is not None,
        retry_delay=DEFAULT_RETRY_DELAY if delay is None else delay,
        timeout=timeout or (None if isinstance(call, CeleryCall) else DEFAULT_TIMEOUT),
        exception_mappings=mappings,
    )


def _call(task: Tag) -> ScriptCall | HandlerCall | CeleryCall | None:
    inline = task.child("script")
    if inline and not inline.text.strip():
        inline = None
    path, handler, celery_task = (task.get(name, ORVANTA) for name in BINDINGS)
    count = sum(binding is not None for binding in (inline, path, handler, celery_task))
    if count != 1:
        choices = "a <script>, orvanta:scriptPath, orvanta:handler or orvanta:celeryTask"
        task.refuse("invalid_binding", f"needs exactly one of {choices}, and has {count}")
        return None
    if handler is not None:
        return HandlerCall(task.identifier("handler", handler.strip()))
    if celery_task is not None:
        name = task.identifier("celeryTask", celery_task.strip())
        return CeleryCall(name, (task.get("queue", ORVANTA) or "").strip() or None)
    language = _language(task, path)
    source = inline.text if inline else _script_file(task, path or "")
    if language is None or source is None:
        return None
    script = Script(language.name, source, path or task.owner.id)
    if inline:
        script = replace(script, source=script.dedented)
    return _script_call(task, script, language, inline)


def _language(task: Tag, path: str | None) -> Language | None:
    spelling = (
        task.get("language", ORVANTA)
        or task.get("scriptFormat")
        or task.get("scriptLanguage")
        or ""
    ).strip()
    if spelling:
        language = find_language(spelling)
        problem = f'names the unknown language "{spelling}"; Orvanta runs {", ".join(LANGUAGES)}'
    else:
        language = language_for_path(path.strip()) if path else None
        problem = "does not say which language it is in; set scriptFormat or orvanta:language"
    if language is None:
        task.refuse("unknown_language", problem)
    return language


def _script_call(task: Tag, script: Script, language: Language, inline: Tag | None) -> ScriptCall:
    parameters = None
    try:
        signature = read_signature(script)
    except ScriptError as error:
        place = f" at line {error.line} of {script.name}" if error.line else ""
        (inline or task).refuse("invalid_script", f"has an unusable script{place}: {error.message}")
    else:
        if signature is not None and not signature.takes_rest:
            parameters = tuple(parameter.name for parameter in signature.parameters)
    return ScriptCall(script, parameters, task.get("resource", ORVANTA), language.is_query)


def _normal(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/"))


def _script_file(task: Tag, written: str) -> str | None:
    document, path = task.document, _normal(written)
    given = [text for name, text in document.given_files.items() if _normal(name) == path]
    if given:
        text = given[0]
    elif document.folder is None:
        task.refuse("missing_script", f"names {written}, which is not among the given files")
        return None
    else:
        file = document.folder / path
        try:
            with file.open(encoding="utf-8") as stream:
                text = stream.read(MAX_SCRIPT_CHARACTERS + 1)
        except FileNotFoundError:
            problem = f"names {written}, which does not exist (looked in {file.parent})"
            task.refuse("missing_script", problem)
            return None
        except (OSError, UnicodeDecodeError) as error:
            task.refuse("missing_script", f"names {written}, which is no UTF-8 text file: {error}")
            return None
    if len(text) > MAX_SCRIPT_CHARACTERS:
        problem = f"names {written}, which is over the limit of {MAX_SCRIPT_CHARACTERS} characters"
        task.refuse("invalid_script", problem)
        return None
    if re.search("[\0\ud800-\udfff]", text):
        task.refuse("invalid_script", f"names {written}, which holds a NUL or a lone surrogate")
        return None
    text = document.scripts[path] = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return text


def _retries(task: Tag) -> int | None:
    text = task.get("retries", ORVANTA)
    if text is None:
        return None
    if text.strip().isdecimal() and len(text) < 20 and int(text) <= MAX_RETRIES:
        return int(text)
    problem = f'has orvanta:retries="{text}"; expected a whole number from 0 to {MAX_RETRIES}'
    task.refuse("invalid_attribute", problem)
    return None


def _duration(task: Tag, attribute: str) -> timedelta | None:
    text = task.get(attribute, ORVANTA)
    if text is None:
        return None
    span = task.checked("invalid_attribute", f"orvanta:{attribute}", time.duration, text)
    if span is not None and not timedelta(0) <= span <= MAX_DURATION:
        problem = f'has orvanta:{attribute}="{text}"; expected from zero to ten years'
        task.refuse("invalid_attribute", problem)
    return span


def _exception_mapping(tag: Tag) -> ExceptionMapping:
    code = (tag.get("errorCode") or "").strip()
    if not code:
        tag.refuse("invalid_attribute", "has a mapException with no errorCode")
    if tag.get("rootCause"):
        tag.refuse("unsupported_extension", "has a mapException with a rootCause")
    return ExceptionMapping(code, tag.text.strip() or None, tag.flag("includeChildExceptions"))
