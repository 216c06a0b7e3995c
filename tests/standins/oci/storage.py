"""Object Storage: atomic preconditions, UUIDs for ETags, and lists of at most 1,000."""

import threading
from uuid import uuid4

from flask import request

from tests.standins.buckets import rolled_up
from tests.standins.oci.iam import Fault

NAMESPACE = "testspace"


class Storage:
    def __init__(self, cloud):
        self.cloud = cloud
        self.buckets = {"state": {}}  # bucket -> name -> (data, ETag)
        self.on_write = lambda bucket, name, created: None
        self._lock = threading.Lock()
        base = "/<region>/n/<namespace>/b/<bucket>/o"
        cloud.route("GET", base, self.list_objects)
        cloud.route("GET", f"{base}/<path:name>", self.get_object)
        cloud.route("PUT", f"{base}/<path:name>", self.put_object)
        cloud.route("DELETE", f"{base}/<path:name>", self.delete_object)

    def put(self, bucket, name, data):
        self.buckets.setdefault(bucket, {})[name] = (data, str(uuid4()))

    def _open(self, namespace, bucket, verb, permission, name=""):
        variables = {"target.bucket.name": bucket, "target.object.name": name}
        variables["request.permission"] = f"OBJECT_{permission}"
        exists = namespace == NAMESPACE and bucket in self.buckets
        if not (exists and self.cloud.permits(verb, "objects", variables=variables)):
            raise Fault(404, "BucketNotFound")
        return self.buckets[bucket]

    def list_objects(self, namespace, bucket):
        objects = self._open(namespace, bucket, "inspect", "INSPECT")
        prefix, start = request.args.get("prefix", ""), request.args.get("start", "")
        names = sorted(name for name in list(objects) if name.startswith(prefix) and name >= start)
        if request.args.get("delimiter"):
            names = rolled_up(names, prefix)
        more = {"nextStartWith": names[1000]} if len(names) > 1000 else {}
        objects = [{"name": name} for name in names[:1000] if not name.endswith("/")]
        return {
            "objects": objects,
            "prefixes": [n for n in names[:1000] if n.endswith("/")],
            **more,
        }

    def get_object(self, namespace, bucket, name):
        stored = self._open(namespace, bucket, "read", "READ", name).get(name)
        if stored is None:
            raise Fault(404, "ObjectNotFound")
        return stored[0], {"etag": stored[1], "content-type": "application/octet-stream"}

    def put_object(self, namespace, bucket, name):
        with self._lock:
            old = self.buckets.get(bucket, {}).get(name)
            needed = ("use", "OVERWRITE") if old else ("manage", "CREATE")
            objects = self._open(namespace, bucket, *needed, name)
            if old and request.headers.get("if-none-match") == "*":
                raise Fault(412, "IfNoneMatchFailed")
            if "if-match" in request.headers and request.headers["if-match"] != (old and old[1]):
                raise Fault(412, "IfMatchFailed")
            self.put(bucket, name, request.get_data())
            etag = objects[name][1]
        self.on_write(bucket, name, not old)
        return "", {"etag": etag}

    def delete_object(self, namespace, bucket, name):
        if not self._open(namespace, bucket, "manage", "DELETE", name).pop(name, None):
            raise Fault(404, "ObjectNotFound")
        return "", 204
