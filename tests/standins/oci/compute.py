"""Compute hosts, instances, VNIC attachments and private addresses, in pages."""

import hashlib

from flask import jsonify, request

from tests.standins.oci.iam import Fault

REGION = "us-ashburn-1"
TENANCY = "ocid1.tenancy.oc1..aaaatenancy"
COMPARTMENT = "ocid1.compartment.oc1..aaaagpus"


def ocid(kind, name, region="iad"):
    """As long as a real one."""
    return f"ocid1.{kind}.oc1.{region}.{hashlib.sha256(name.encode()).hexdigest()[:60]}"


class Compute:
    def __init__(self, cloud):
        self.cloud = cloud
        self.hosts, self.instances, self.attachments, self.private_ips = [], [], [], []
        self.racks = {}
        self.next_page = lambda end, total: str(end) if end < total else None
        base = "/<region>/20160918"
        cloud.route("GET", f"{base}/computeHosts", self.list_compute_hosts)
        cloud.route("GET", f"{base}/computeHosts/<id_>", self.get_compute_host)
        cloud.route("GET", f"{base}/instances", self.list_instances)
        cloud.route("GET", f"{base}/instances/<id_>", self.get_instance)
        cloud.route("GET", f"{base}/vnicAttachments", self.list_vnic_attachments)
        cloud.route("GET", f"{base}/privateIps", self.list_private_ips)

    def launch(
        self, name, place=None, *, fabric=None, rack=None, address=None, region=REGION, **fields
    ):
        """`place` is `island/network/local`, with any part empty; None gives it no host."""
        id_ = ocid("instance", f"{name}-{len(self.instances)}")
        own = {"region": region, "compartmentId": fields.get("compartmentId", COMPARTMENT)}
        usual = {"displayName": name, "lifecycleState": "RUNNING", "shape": "BM.GPU.GB200.4"}
        self.instances.append({"id": id_, **own, **usual, **fields})
        if place is not None:
            island, network, local = place.split("/")
            host = {
                "id": ocid("computebaremetalhost", id_),
                "region": region,
                "compartmentId": TENANCY,
                "instanceId": id_,
                "lifecycleState": "OCCUPIED",
                "hpcIslandId": ocid("hpcisland", island) if island else None,
                "networkBlockId": ocid("computenetworkblock", network) if network else None,
                "localBlockId": ocid("computelocalblock", local) if local else None,
                "gpuMemoryFabricId": fabric and ocid("computegpumemoryfabric", fabric),
            }
            self.hosts.append(host)
            self.racks[host["id"]] = rack
        if address:
            vnic = {"vnicId": ocid("vnic", id_), "subnetId": ocid("subnet", region), **own}
            self.attachments.append({"instanceId": id_, "lifecycleState": "ATTACHED", **vnic})
            label = f"ip-{address.replace('.', '-')}"
            primary = {"ipAddress": address, "isPrimary": True, "hostnameLabel": label}
            self.private_ips += [vnic | primary, vnic | {"ipAddress": "10.9.9.9"}]
        return id_

    def terminate(self, id_):
        self._one(self.instances, id_)["lifecycleState"] = "TERMINATED"
        for host in self.hosts:
            if host["instanceId"] == id_:
                host.update(instanceId=None, lifecycleState="AVAILABLE")
        for attachment in self.attachments:
            if attachment["instanceId"] == id_:
                attachment["lifecycleState"] = "DETACHED"

    def list_compute_hosts(self):
        compartment = request.args["compartmentId"]
        self.cloud.require("inspect", "compute-bare-metal-hosts", compartment)
        deep = compartment == TENANCY and request.args.get("computeHostInSubtree") == "true"
        hosts = [each for each in self.hosts if deep or each["compartmentId"] == compartment]
        page, headers = self._page(hosts)
        return {"items": page}, headers

    def get_compute_host(self, id_):
        self.cloud.require("read", "compute-bare-metal-hosts", TENANCY)
        details = {"locationDetails": {"rack": self.racks[id_]}} if self.racks[id_] else None
        return self._one(self.hosts, id_) | {"additionalData": details}

    def get_instance(self, id_):
        instance = self._one(self.instances, id_)
        self.cloud.require("read", "instances", instance["compartmentId"])
        return instance

    def list_instances(self):
        self.cloud.require("read", "instances", request.args["compartmentId"])
        return self._matching(self.instances, "compartmentId")

    def list_vnic_attachments(self):
        self.cloud.require("inspect", "vnic-attachments", request.args["compartmentId"])
        return self._matching(self.attachments, "compartmentId")

    def list_private_ips(self):
        self.cloud.require("inspect", "private-ips", "ocid1.compartment.oc1..aaaanetwork")
        return self._matching(self.private_ips, "subnetId")

    def _one(self, records, id_):
        for record in records:
            if record["id"] == id_:
                return record
        raise Fault(404, "NotAuthorizedOrNotFound")

    def _matching(self, records, key):
        page, headers = self._page([each for each in records if each[key] == request.args[key]])
        return jsonify(page), headers

    def _page(self, records):
        records = [each for each in records if each["region"] == self.cloud.region()]
        start, limit = int(request.args.get("page", 0)), int(request.args.get("limit", 10))
        if not 1 <= limit <= 1000:
            raise Fault(400, "InvalidParameter", "limit is out of range")
        token = self.next_page(start + limit, len(records))
        return records[start : start + limit], {"opc-next-page": token} if token else {}
