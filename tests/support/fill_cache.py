"""Fetches the brokers and jars and builds the previous release, outside any test's timeout."""

from localbroker import CACHE
from localbroker.running import KINDS

from .release import Release
from .spring import fetch_spring_jars

for cluster_class in KINDS.values():
    for version in cluster_class.versions:
        cluster_class(CACHE, version).build_tool_classpath()
fetch_spring_jars()
Release()
