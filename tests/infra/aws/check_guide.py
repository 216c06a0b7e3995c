"""Follows the AWS path of docs/guides/cloud.md, with its own main.tf. Run it with `make clouds`."""

import re
from collections import Counter

from tests.bench.harness import FABRICMAP
from tests.infra.aws.account import SPINE_OF, running_account
from tests.infra.aws.test_deployed import LEAF, TICK, state_change
from tests.infra.aws.workstation import Workstation
from tests.infra.workspace import copy_repository
from tests.rigs import wait_for
from tests.stories.guide import Guide

SPINE = "fabric.topograph.run/tier-1"


def test_a_reader_follows_the_guide_from_init_to_destroy(tmp_path):
    guide = Guide("cloud")
    with running_account(tmp_path, "train") as account:
        aws, kube = account.aws, account.kube
        workstation = Workstation(account, tmp_path, [FABRICMAP])

        def type_next(expected, status=0):
            command = guide.next_command(expected)
            asks = command.startswith(("terraform apply", "terraform destroy"))
            done = workstation.run(command + " -auto-approve" * asks)
            assert done.returncode == status, (command, done.stdout[-4000:], done.stderr[-4000:])
            print(f"$ {command}\n{done.stdout[-2000:]}{done.stderr}")
            return done.stdout

        def edit_main(pattern, replacement):
            text, count = re.subn(pattern, replacement, main.read_text(), flags=re.MULTILINE)
            assert count == 1
            main.write_text(text)

        def labelled(key=LEAF):
            return {node: labels[key] for node, labels in kube.labels().items() if key in labels}

        def run_schedule():
            with account.delivering:
                assert account.put_event(TICK) == 1
                account.settle(60)

        copy_repository(workstation.home / "fabricmap")
        main = workstation.home / "main.tf"
        main.write_text(guide.block("hcl", "infra/aws"))
        unlabelled = kube.labels()
        type_next("terraform init")
        type_next("terraform plan")
        assert kube.labels() == unlabelled
        type_next("terraform apply")
        leaves = dict(zip(account.instances, sorted([*SPINE_OF] * 2), strict=False))
        assert labelled() == leaves
        assert labelled(SPINE) == {node: SPINE_OF[leaf] for node, leaf in leaves.items()}
        assert f"topologyKey: {LEAF}\n" in guide.block("yaml", "podAffinity")

        type_next("URL=")
        listed = re.findall(r"(nn-leaf\d) +(nn-spine\d)", type_next("kubectl get nodes"))
        assert Counter(listed) == dict.fromkeys(SPINE_OF.items(), 2)
        assert "labels: current" in type_next("fabricmap status")
        assert set(re.findall(r"nn-leaf\d", type_next("fabricmap show"))) == SPINE_OF.keys()
        type_next("fabricmap doctor")

        targets = guide.block("hcl", "startupTaint")
        edit_main(r"^ +targets = .*\n", targets)
        type_next("terraform apply")
        taint = re.search(r'key = "(.+?)"', targets)[1]
        new = account.add_node("nn-leaf1", [taint])
        account.put_event(state_change(account.instances[new], "running"))
        wait_for(lambda: not kube.taints(new), "the function to remove the taint", 120)
        leaves[new] = "nn-leaf1"
        assert labelled() == leaves
        with account.delivering:
            stuck = account.add_node("nn-leaf2", [taint])
            assert kube.taints(stuck) == [taint]
            type_next("kubectl taint", status=1)  # because the other nodes do not have the taint
            assert kube.taints(stuck) == [] and labelled() == leaves
        run_schedule()
        leaves[stuck] = "nn-leaf2"
        assert labelled() == leaves

        assert type_next("fabricmap history")
        account.forget_later_looks()
        account.move(new, "nn-leaf4")
        moved = leaves | {new: "nn-leaf4"}
        type_next("fabricmap apply")
        assert labelled() == moved and labelled(SPINE)[new] == "nn-spine2"
        type_next("fabricmap rollback --remote")
        assert labelled() == leaves and labelled(SPINE)[new] == "nn-spine1"
        run_schedule()
        assert labelled() == leaves
        type_next("fabricmap rollback --release")
        assert labelled() == moved

        type_next("fabricmap unpublish")
        assert labelled() == {}
        run_schedule()
        assert unlabelled.items() <= kube.labels().items() and labelled() == {}
        assert aws.denied == account.errors == []

        edit_main(r'^module "fabricmap" \{$', r"\g<0>\n  force_destroy = true")
        assert " 0 added, 1 changed" in type_next("terraform apply -target")
        type_next("terraform destroy")
        assert guide.remaining == []
        assert aws.client("s3").list_buckets()["Buckets"] == []
        assert aws.client("lambda").list_functions()["Functions"] == []
        assert aws.client("iam").list_roles()["Roles"] == []
        assert aws.eks.access_entries == {}
        assert "fabricmap" not in kube.kubectl("get", "clusterroles,clusterrolebindings")
