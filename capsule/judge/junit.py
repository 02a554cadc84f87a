"""Verdicts as JUnit XML. pytest's own would record the host's name, paths and times."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from capsule.judge.clauses import Verdict

JUNIT_FILE = "verdicts.xml"


def as_junit(verdicts: Sequence[Verdict]) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="verdicts", tests=str(len(verdicts)), errors="0")
    for verdict in verdicts:
        case = SubElement(suite, "testcase", classname=verdict.id, name=verdict.arm or "no model")
        if verdict.outcome != "supported":
            tag = "failure" if verdict.outcome == "not supported" else "skipped"
            detail = SubElement(case, tag, message=f"{verdict.outcome}: {verdict.reason}")
            detail.text = "\n".join(clause.summary for clause in verdict.clauses)
    for count, tag in (("failures", "failure"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
