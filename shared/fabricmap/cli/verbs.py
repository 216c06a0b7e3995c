"""The command's verbs, grouped by the task that they serve, each with an example."""

from typing import NamedTuple


class Verb(NamedTuple):
    summary: str
    example: str  # the arguments that follow the verb
    example_does: str


TASKS = {
    "Set up": {
        "init": Verb(
            "print a first configuration for this Slurm controller",
            "> fabricmap.yaml",
            "Write a configuration that only observes, and so changes nothing in Slurm.",
        ),
        "check": Verb(
            "check a configuration for mistakes",
            "-c fabricmap.yaml",
            "Check the file, and list where each of its targets writes.",
        ),
        "completion": Verb(
            "print the script with which a shell completes verbs and flags",
            "bash > ~/.local/share/bash-completion/completions/fabricmap",
            "Install completion for bash.",
        ),
    },
    "Publish the map": {
        "render": Verb(
            "discover the fabric, and print the map without publishing it",
            "--provider infiniband --input fabric.txt --engine slurm",
            "Turn the saved output of ibnetdiscover into a topology.conf.",
        ),
        "plan": Verb(
            "show what `apply` would change in the scheduler",
            "--diff",
            "List the nodes that would move, and the lines of each file that would change.",
        ),
        "apply": Verb(
            "discover the fabric, and publish the map once",
            "--target slurm",
            "Publish to the target that the configuration calls slurm.",
        ),
        "serve": Verb(
            "keep the map current, and answer the HTTP API",
            "-c /etc/fabricmap/config.yaml",
            "Refresh every five minutes, and whenever nodes come or go.",
        ),
    },
    "Find out whether all is well": {
        "status": Verb(
            "show whether each scheduler's map is current, and why not",
            "--check",
            "Exit with 3 if a target needs attention, as a monitoring check.",
        ),
        "doctor": Verb(
            "check each step from the source of the map to the placement of a job",
            "--node gpu042",
            "Check everything, and then explain why this node has the place that it has.",
        ),
        "cables": Verb(
            "list the cables that are slow, faulty, missing or in the wrong port",
            "--work --csv",
            "Print a sheet with one action in each row, for a technician.",
        ),
        "show": Verb(
            "draw the fabric, as a tree or as a web page",
            "--html fabric.html",
            "Write a page that shows every switch, node and fault.",
        ),
        "history": Verb(
            "list past maps, faults, repairs and writes to the scheduler",
            "--limit 50",
            "List the last 50 events.",
        ),
        "diff": Verb(
            "show which nodes moved between two maps",
            "7d",
            "Compare the map of a week ago with today's.",
        ),
    },
    "See how jobs are placed": {
        "explain": Verb(
            "show how far apart a job's nodes are, and which faults lie under them",
            "--job 4711",
            "Explain a Slurm job by the map that applied when it started.",
        ),
        "fit": Verb(
            "find the free nodes that are closest together",
            "16 --partition train",
            "Find the best 16 free nodes of a partition.",
        ),
        "report": Verb(
            "count how well past jobs were placed",
            "--since 30d --html report.html",
            "Write a page about the jobs of the last 30 days.",
        ),
    },
    "Stop or undo": {
        "pause": Verb(
            "stop publishing for a while, and leave the scheduler's map as it is",
            "--for 4h",
            "Leave the map alone during four hours of recabling.",
        ),
        "rollback": Verb(
            "go back to an earlier map, and keep it until --release",
            "",
            "Go back to the map before the present one.",
        ),
        "unpublish": Verb(
            "remove what fabricmap wrote, and publish nothing until --release",
            "--target slurm",
            "Give Slurm back the file that it had before fabricmap.",
        ),
    },
    "Run inside Kubernetes": {
        "agent": Verb(
            "write what only this node knows, such as its NVLink domain, on its Node object",
            "--node gpu042 --once",
            "Update one Node, and exit. The chart runs the agent for you.",
        ),
        "token": Verb(
            "put a random API token in a Kubernetes Secret that has none",
            "fabricmap/fabricmap-token",
            "Fill the chart's Secret. The chart does this for you.",
        ),
        "kwok-nodes": Verb(
            "write fake Kubernetes Nodes from a model, for a trial",
            "--model medium --output nodes.yaml",
            "Write the Nodes of a built-in model.",
        ),
    },
}
VERBS = {name: verb for verbs in TASKS.values() for name, verb in verbs.items()}
