"""Defines the parameters of the `slurm` engine. `slinky` shares those of the layout."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from fabricmap.backends.controller.params import ControllerParams
from fabricmap.engines.slurm.topology import BLOCK, CONF_NAME, FLAT, TREE, doubles
from fabricmap.plugin import (
    MAX_LISTED_NODES,
    EngineParams,
    Need,
    Params,
    QuarantineParams,
    compile_pattern,
    file_destination,
)
from fabricmap.plugin.hosts import check_host_list, count_hosts

# The controller script reads these names back from the file, between quotes.
_TOPOLOGY_NAME = re.compile(r"\w([\w .+=@/-]{0,62}[\w.+=@/-])?", re.ASCII)

# Slurm reads only one of the two.
OTHER_FILE = {"topology.conf": "topology.yaml", "topology.yaml": "topology.conf"}


class BlockName(Params):
    """Names each block after its nodes."""

    node_name_regexp: str = Field(
        min_length=1, max_length=1000, description="RE2 pattern, searched in each node's name."
    )
    format: str = Field(
        min_length=1, max_length=1000, description="The name, with `$1` or `${name}` for a group."
    )

    @field_validator("node_name_regexp")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        compile_pattern(pattern)
        return pattern


class Shape(Params):
    """What the cluster-wide topology and a named one have in common."""

    block_sizes: list[Annotated[int, Field(ge=1, le=65_536)]] = Field(
        [],
        max_length=20,
        description="Rising sizes, each a power-of-two multiple of the one before. "
        "By default inferred from the accelerator domains.",
    )
    block_name: BlockName | None = Field(None, description="Names blocks after their nodes.")
    blocks_from: Literal["domain", "leaf"] = Field(
        "domain", description="`leaf` makes a block of each leaf, for a fabric without NVLink."
    )
    align_blocks: bool = Field(
        False, description="Pad with empty blocks, so that no aggregate spans two switches."
    )

    def check_block_keys(self, plugin: str | None) -> None:
        for key in ("block_name", "blocks_from", "align_blocks"):
            field = Shape.model_fields[key]
            if plugin != BLOCK and getattr(self, key) != field.default:
                raise ValueError(f"{field.alias} needs plugin {BLOCK}")

    @field_validator("block_sizes")
    @classmethod
    def _each_doubles(cls, sizes: list[int]) -> list[int]:
        for small, large in pairwise(sizes):
            if not doubles(small, large):
                raise ValueError(f"{large} is not {small} times 2, 4, 8 or another power of two")
        return sizes


class TopologyParams(Shape):
    """One entry of topology.yaml."""

    members_by: ClassVar[str] = "nodes or partition"

    plugin: Literal["topology/tree", "topology/block", "topology/flat"] = Field(
        description="Kind of topology."
    )
    nodes: list[str] | None = Field(
        None, description="Its nodes, as host lists. By default a tree has all nodes."
    )
    partition: str | None = Field(
        None, description="Without `nodes`, use the nodes of this Slurm partition."
    )
    cluster_default: bool = Field(
        False, description="Use this topology for the partitions that name none."
    )

    @field_validator("nodes")
    @classmethod
    def _expands(cls, nodes: list[str]) -> list[str]:
        check_host_list(",".join(nodes))
        return nodes

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.check_block_keys(self.plugin)
        if self.plugin != FLAT and not (self.has_members() or self.has_all_nodes()):
            raise ValueError(f"{self.plugin} needs {self.members_by}, and not empty")
        return self

    def has_members(self) -> bool:
        return bool(self.partition) if self.nodes is None else any(map(str.strip, self.nodes))

    def has_all_nodes(self) -> bool:
        """Return whether this is a tree that names no nodes, so that no new one can be left out."""
        is_unnamed = self.nodes is None and self.partition is None and not self.has_members()
        return self.plugin == TREE and is_unnamed

    def partition_to_ask(self) -> str | None:
        return self.partition if self.nodes is None and self.plugin != FLAT else None


class LayoutParams(Shape, EngineParams):
    plugin: Literal["topology/tree", "topology/block"] | None = Field(
        None, description="Kind of the cluster-wide topology; by default a tree."
    )
    topologies: dict[str, TopologyParams] = Field(
        {}, description="Named topologies, for topology.yaml (Slurm 25.05 and later)."
    )
    common_root: bool | None = Field(
        None,
        description="Put all roots under one switch, so that jobs may span them. "
        "By default only the roots whose nodes could share a job before.",
    )
    even_depth: bool = Field(
        False,
        description="Put all leaves at one depth even in an adopted file that has them at several, "
        "and in text that is only returned. A job can crash slurmctld on an uneven tree.",
    )
    switch_names: Literal["ids", "readable"] | None = Field(
        None,
        description="What new switches are called. By default an installed file has readable "
        "names, and text that is only returned has ids.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.plugin and self.topologies:
            raise ValueError("give plugin or topologies, not both")
        self.check_block_keys(self.plugin)
        for name in self.topologies:
            if not _TOPOLOGY_NAME.fullmatch(name):
                raise ValueError(
                    f"topology name {name[:80]!r} must be 1 to 64 letters, digits and _.+=@/-"
                )
        if sum(spec.cluster_default for spec in self.topologies.values()) > 1:
            raise ValueError("only one of the topologies can be clusterDefault")
        listed = sum(count_hosts(",".join(spec.nodes or ())) for spec in self.topologies.values())
        if listed > MAX_LISTED_NODES:
            raise ValueError(
                f"the topologies list {listed:,} nodes in all, over the limit of "
                f"{MAX_LISTED_NODES:,}; narrow their ranges, or give a partition in place of nodes"
            )
        return self

    def plugins(self) -> dict[str, str]:
        """Return the plugin of each topology, by the topology's name."""
        named: dict[str, str] = {name: spec.plugin for name, spec in self.topologies.items()}
        return named or {CONF_NAME: self.plugin or TREE}

    def partitions_to_ask(self) -> set[str]:
        return {name for spec in self.topologies.values() if (name := spec.partition_to_ask())}


class SlurmParams(LayoutParams):
    topology_config_path: Annotated[str | None, Need.WRITE] = Field(
        None,
        pattern=r"^[^\x00-\x1f]*$",
        description="The file on the controller. Without it, the text is only returned.",
    )
    reconfigure: bool = Field(
        False, description="Run `scontrol reconfigure` when a running node's place is wrong."
    )
    controller: ControllerParams = Field(
        default_factory=ControllerParams,
        description="How to reach the Slurm controller; by default this machine.",
    )
    adopt: bool = Field(
        False, description="Replace a file or symlink that another tool or a person keeps."
    )
    status_file: bool = Field(
        False, description="Keep the target's status in `<topologyConfigPath>.status.json`."
    )
    quarantine: QuarantineParams | None = Field(
        None, description="Keep new jobs off faulty nodes, in a reservation named `fabricmap`."
    )

    @property
    def quarantine_params(self) -> QuarantineParams | None:
        return self.quarantine

    @model_validator(mode="after")
    def _path_fits(self) -> Self:
        path = self.topology_config_path
        if self.status_file and not path:
            raise ValueError("statusFile needs topologyConfigPath")
        if self.quarantine and not path:
            raise ValueError("quarantine needs topologyConfigPath")
        if path and (self.controller.ssh or self.controller.ssm) and not path.startswith("/"):
            raise ValueError("topologyConfigPath on another host must start with /")
        return self

    def path(self) -> str | None:
        path = self.topology_config_path
        return str(Path(path).absolute()) if path else None

    def destination(self) -> str | None:
        path = self.topology_config_path
        return file_destination(path, self.controller.identity) if path else None

    def rival_destination(self) -> str | None:
        path = Path(self.topology_config_path or "")
        other = OTHER_FILE.get(path.name)
        return other and file_destination(str(path.with_name(other)), self.controller.identity)
