"""Runs checkov on infra/ for `make lint`, under the Python of checkov's own environment.

The accepted findings are the table in docs/platforms/review.md. Any other finding fails, and so
does a row that no finding matches any more, and any attempt to use the network.
"""

import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PROJECT = Path(__file__).resolve().parents[1]
PAGE = "docs/platforms/review.md"
BUCKETS = {"aws_s3_bucket", "google_storage_bucket", "oci_objectstorage_bucket"}
attempts = []


def refuse_network(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        attempts.append(args)
        raise PermissionError("checkov must not use the network")


def copy_modules(folder):
    """Copy each module without `count`, since checkov takes an optional resource for absent.

    The examples only call the modules, which checkov would then scan once for each.
    """
    for file in PROJECT.glob("infra/**/*.tf"):
        path = file.relative_to(PROJECT)
        if not {"examples", "tests", ".terraform"} & set(path.parts):
            text = re.sub(r"(?m)^  count +=.*\n", "", file.read_text())
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(re.sub(r"(\w\.store)\[0\]", r"\1", text))


def findings():
    """Map each failed check and resource to the check's name."""
    os.environ.update(CKV_SKIP_PACKAGE_UPDATE_CHECK="true", CHECKOV_PARALLELIZATION_TYPE="none")
    from checkov.common.bridgecrew.platform_integration import bc_integration
    from checkov.runner_filter import RunnerFilter
    from checkov.terraform.runner import Runner

    bc_integration.skip_download = True
    with TemporaryDirectory() as folder:
        copy_modules(Path(folder))
        report = Runner().run(folder, runner_filter=RunnerFilter(framework=["terraform"]))
    scanned = {type_of(check) for check in (*report.passed_checks, *report.failed_checks)}
    if report.parsing_errors or not scanned >= BUCKETS:
        sys.exit(f"checkov has passed over {report.parsing_errors or BUCKETS - scanned}")
    return {(check.check_id, type_of(check)): check.check_name for check in report.failed_checks}


def type_of(check):
    return re.sub(r"\[.*?\]", "", check.resource).split(".")[-2]


def accepted():
    rows = re.findall(r"^\| (CKV.*?) \| `(\w+)` \| \S", (PROJECT / PAGE).read_text(), re.MULTILINE)
    return {(id_, resource) for ids, resource in rows for id_ in ids.split(", ")}


def main():
    sys.addaudithook(refuse_network)
    found, listed = findings(), accepted()
    problems = [f"checkov tried to use the network: {attempt}" for attempt in attempts]
    problems += [
        f"{id_} on {resource} ({found[id_, resource]}): mend it, or give the reason in {PAGE}"
        for id_, resource in sorted(found.keys() - listed)
    ]
    problems += [
        f"{id_} on {resource} is no longer found: remove it from {PAGE}"
        for id_, resource in sorted(listed - found.keys())
    ]
    if problems:
        sys.exit("\n".join(problems))
    print(f"checkov: {len(found)} findings, each accepted in {PAGE}")


if __name__ == "__main__":
    main()
