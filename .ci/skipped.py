"""Print the ids of the tests that a JUnit file lists as skipped."""

import sys
from xml.etree import ElementTree

for case in ElementTree.parse(sys.argv[1]).iterfind(".//testcase[skipped]"):
    module, name = case.get("classname"), case.get("name")
    # A module that was skipped as a whole has its dotted name in `name`.
    print(f"{module.replace('.', '/')}.py::{name}" if module else f"{name.replace('.', '/')}.py")
