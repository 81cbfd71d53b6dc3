"""Runs a Java linter from Maven Central for scripts/lint.sh: java_tool.py TOOL ARGUMENT..."""

import os
import sys

from localbroker.java import LIGHT_JVM, fetch_jars

JAVAC_PACKAGES = ("api", "code", "file", "main", "parser", "tree", "util")
# For each tool: its artifact, then its JVM options and main class.
TOOLS = {
    "checkstyle": (
        "com.puppycrawl.tools:checkstyle:14.4.0",
        ["com.puppycrawl.tools.checkstyle.Main"],
    ),
    "google-java-format": (
        "com.google.googlejavaformat:google-java-format:2.0.0",
        [
            *(
                f"--add-exports=jdk.compiler/com.sun.tools.javac.{package}=ALL-UNNAMED"
                for package in JAVAC_PACKAGES
            ),
            "com.google.googlejavaformat.java.Main",
        ],
    ),
}

name, *arguments = sys.argv[1:]
artifact, launch_arguments = TOOLS[name]
classpath = fetch_jars(name, [artifact])
os.execvp("java", ["java", *LIGHT_JVM, "-cp", classpath, *launch_arguments, *arguments])
