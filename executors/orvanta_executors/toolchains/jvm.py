"""Java, Kotlin and Groovy, which share one wrapper and take dependencies from Maven."""

import os
import re
from pathlib import Path

from orvanta_executors.contract import JobFailed, Script, ScriptError
from orvanta_executors.toolchains.base import Launch, Toolchain
from orvanta_executors.workshop import Workshop, wrapper

_REQUIREMENTS = re.compile(r"^[ \t]*// *requirements:(.*(?:\n[ \t]*//.*)*)", re.MULTILINE)
_COORDINATES = re.compile(r"(?<!\S)(?://)?([\w.-]+):([\w.-]+):([\w.+-]+)(?!\S)")
_JAVAC = ["-encoding", "UTF-8", "-g", "-parameters", "-nowarn", "-proc:none"]
_JAVA = [
    "-XX:+UseSerialGC",  # the lightest, and a worker may keep many JVMs
    "-XX:-UsePerfData",  # a killed JVM would leave that file behind
    "-XX:-OmitStackTraceInFastThrow",
    "-Dfile.encoding=UTF-8",
]


def _dependencies(script: Script, workshop: Workshop) -> list[Path]:
    """The jars that the script's `//requirements:` comment asks for, with their own."""
    block = _REQUIREMENTS.search(script.text)
    entries = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        f"<version>{version}</version></dependency>"
        for group, artifact, version in _COORDINATES.findall(block[1] if block else "")
    )
    if not entries:
        return []
    pom = (
        "<project><modelVersion>4.0.0</modelVersion><groupId>orvanta</groupId>"
        f"<artifactId>script</artifactId><version>0</version><dependencies>{entries}"
        "</dependencies></project>"
    )
    mvn = workshop.program("mvn", "maven")
    goal = ["dependency:copy-dependencies", "-DoutputDirectory=jars", "-Dmdep.prependGroupId=true"]

    def make(folder: Path) -> None:
        workshop.run(mvn, "--batch-mode", "--quiet", *goal, cwd=folder, failure="DependencyError")

    return sorted(workshop.build(mvn, {"pom.xml": pom}, make).glob("jars/*.jar"))


def _home(launcher: str, name: str, jar: str) -> Path:
    """The folder of a Kotlin or Groovy installation, behind a package manager's launcher."""
    prefix = Path(launcher).resolve().parents[1]
    for home in (prefix / "libexec" / name, prefix / "libexec", prefix):
        if any(home.glob(f"lib/{jar}")):
            return home
    raise JobFailed.named("RuntimeMissingError", f"cannot find {name}'s {jar} near {launcher}")


def _join(paths: list[Path]) -> str:
    return os.pathsep.join(map(str, paths))


def _class_name(folder: Path, simple_name: str, advice: str) -> str:
    for path in folder.rglob(f"{simple_name}.class"):
        return ".".join(path.relative_to(folder).with_suffix("").parts)
    raise ScriptError(advice)


class Jvm(Toolchain):
    runner: str

    def libraries(self, workshop: Workshop) -> list[Path]:
        """The language's own jars."""
        return []

    def compile(self, script: Script, workshop: Workshop, jars: list[Path]) -> tuple[Path, str]:
        """Give a folder for the class path, and what the wrapper is to load."""
        raise NotImplementedError

    def prepare(self, script: Script, workshop: Workshop) -> Launch:
        javac, libraries = workshop.program("javac", "openjdk"), self.libraries(workshop)
        names = [f"{name}.java" for name in ("Runner", "JsonReader", "JsonWriter", self.runner)]
        sources = {name: wrapper(f"jvm/{name}") for name in names}
        command = [javac, *_JAVAC, "-cp", _join(libraries), "-d", ".", *names]
        runner = workshop.build(
            javac,
            sources | {"jars.txt": _join(libraries)},
            lambda at: workshop.run(*command, cwd=at),
        )
        own = [Path(p).absolute() for p in os.environ.get("CLASSPATH", "").split(os.pathsep) if p]
        jars = [*_dependencies(script, workshop), *libraries, *own]
        classes, target = self.compile(script, workshop, jars)
        java, path = workshop.program("java", "openjdk"), _join([runner, classes, *jars])
        return Launch([java, *_JAVA, "-cp", path, f"orvanta.{self.runner}", target])


class Java(Jvm):
    file_pattern = r"Main\.java"
    runner = "JavaRunner"

    def compile(self, script: Script, workshop: Workshop, jars: list[Path]) -> tuple[Path, str]:
        javac = workshop.program("javac", "openjdk")
        files = {"Main.java": script.text, "jars.txt": _join(jars)}
        command = [javac, *_JAVAC, "-cp", _join(jars), "-d", ".", "Main.java"]
        folder = workshop.build(javac, files, lambda at: workshop.run(*command, cwd=at))
        return folder, _class_name(folder, "Main", "the script has no class Main")


class Kotlin(Jvm):
    file_pattern = r"orvanta\.kt"
    runner = "KotlinRunner"

    def _home(self, workshop: Workshop) -> Path:
        return _home(workshop.program("kotlinc", "kotlin"), "kotlin", "kotlin-reflect.jar")

    def libraries(self, workshop: Workshop) -> list[Path]:
        names = ("kotlin-stdlib", "kotlin-reflect", "kotlinx-coroutines-core-jvm")
        return [self._home(workshop) / "lib" / f"{name}.jar" for name in names]

    def compile(self, script: Script, workshop: Workshop, jars: list[Path]) -> tuple[Path, str]:
        kotlinc = self._home(workshop) / "bin" / "kotlinc"
        files = {"orvanta.kt": script.text, "jars.txt": _join(jars)}
        options = [
            "-nowarn",
            "-java-parameters",
            "-jvm-target",
            "17",
            "-cp",
            _join(jars),
            "-d",
            ".",
        ]
        options += ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "orvanta.kt"]
        folder = workshop.build(kotlinc, files, lambda at: workshop.run(kotlinc, *options, cwd=at))
        return folder, _class_name(folder, "OrvantaKt", "the script has no top-level fun main")


class Groovy(Jvm):
    file_pattern = r"OrvantaScript\.groovy"
    runner = "GroovyRunner"

    def libraries(self, workshop: Workshop) -> list[Path]:
        return sorted(_home(workshop.program("groovy"), "groovy", "groovy*.jar").glob("lib/*.jar"))

    def compile(self, script: Script, workshop: Workshop, jars: list[Path]) -> tuple[Path, str]:
        return workshop.folder, str(workshop.write("OrvantaScript.groovy", script.text))


JAVA = Java()
KOTLIN = Kotlin()
GROOVY = Groovy()
