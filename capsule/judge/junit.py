"""Verdicts as JUnit XML. pytest's own would record the host's name, paths and times."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from capsule.judge.clauses import Verdict


def write_junit(path: Path, verdicts: Sequence[Verdict]) -> None:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="verdicts", tests=str(len(verdicts)), errors="0")
    for verdict in verdicts:
        case = SubElement(suite, "testcase", classname=verdict.id, name=verdict.arm or "no model")
        if verdict.outcome != "supported":
            tag = "failure" if verdict.outcome == "not supported" else "skipped"
            SubElement(case, tag, message=f"{verdict.outcome}: {verdict.reason}")
    for count, tag in (("failures", "failure"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
