"""Cloud Storage's JSON API: generation preconditions, and one write a second to an object."""

import base64
import itertools
import json
import time
from typing import NamedTuple

import flask
import google_crc32c

from tests.standins.buckets import rolled_up
from tests.standins.gcp.errors import refuse


class Object(NamedTuple):
    data: bytes
    generation: int


class Storage:
    def __init__(self, cloud):
        self._cloud = cloud
        self.buckets = {}  # name -> object name -> Object
        self.write_interval = 1.0
        self.page_size = 1000
        self.throttled = 0
        self.finalized = []  # the name of each object written, for notifications
        self._changed_at = {}
        self._uploads = []
        self._generations = itertools.count(1_700_000_000_000_000)
        route, objects = cloud.app.add_url_rule, "/storage/v1/b/<bucket>/o"
        route(objects, view_func=self._list)
        route(f"{objects}/<path:name>", view_func=self._delete, methods=["DELETE"])
        route(f"/download{objects}/<path:name>", view_func=self._download)
        route(f"/upload{objects}", view_func=self._upload, methods=["POST"])
        route("/upload/session/<int:number>", view_func=self._resume, methods=["PUT"])

    def put(self, bucket, name, data):
        self.buckets.setdefault(bucket, {})[name] = Object(data, next(self._generations))
        self.finalized.append(name)

    def _open(self, verb, bucket, name=None):
        resource = f"projects/_/buckets/{bucket}" + (f"/objects/{name}" if name else "")
        self._cloud.authorize(f"storage.objects.{verb}", resource)
        if bucket not in self.buckets:
            flask.abort(refuse(404, "The specified bucket does not exist.", "notFound"))
        return self.buckets[bucket]

    def _list(self, bucket):
        query = flask.request.args
        names = sorted(self._open("list", bucket).copy())
        names = [name for name in names if name.startswith(query.get("prefix", ""))]
        if query.get("delimiter"):
            names = rolled_up(names, query.get("prefix", ""))
        names = [name for name in names if name > query.get("pageToken", "")]
        shown = names[: self.page_size]
        items = [{"name": name} for name in shown if not name.endswith("/")]
        page = {"items": items, "prefixes": [name for name in shown if name.endswith("/")]}
        page = {
            key: found for key, found in page.items() if found and key in query.get("fields", key)
        }
        if len(names) > self.page_size and "nextPageToken" in query.get("fields", "nextPageToken"):
            page["nextPageToken"] = names[self.page_size - 1]
        return page

    def _download(self, bucket, name):
        found = self._open("get", bucket, name).get(name)
        if found is None:
            self._open("list", bucket)  # only who may list may learn that it is absent
            return f"No such object: {bucket}/{name}", 404
        hashes = f"crc32c={_checksum(found.data)}"
        return found.data, {"X-Goog-Generation": str(found.generation), "X-Goog-Hash": hashes}

    def _delete(self, bucket, name):
        objects = self._open("delete", bucket, name)
        with self._cloud.lock:
            if name not in objects:
                return refuse(404, f"No such object: {bucket}/{name}", "notFound")
            self._throttle(bucket, name)
            del objects[name]
        return "", 204

    def _upload(self, bucket):
        request = flask.request
        expected = request.args.get("ifGenerationMatch", type=int)
        if request.args["uploadType"] == "resumable":
            self._uploads.append((bucket, request.json["name"], expected))
            return "", {"Location": f"{self._cloud.url}/upload/session/{len(self._uploads) - 1}"}
        parts = request.data.split(b"\r\n--" + request.mimetype_params["boundary"].encode())
        about, data = (part.partition(b"\r\n\r\n")[2] for part in parts[:2])
        return self._write(bucket, json.loads(about)["name"], expected, data)

    def _resume(self, number):
        return self._write(*self._uploads[number], flask.request.data)

    def _write(self, bucket, name, expected, data):
        objects = self._open("create", bucket, name)
        if name in objects and expected != 0:
            self._open("delete", bucket, name)
        with self._cloud.lock:
            if expected not in (None, objects[name].generation if name in objects else 0):
                return refuse(412, "A precondition did not hold.", "conditionNotMet")
            self._throttle(bucket, name)
            self.put(bucket, name, data)
            generation = str(objects[name].generation)
        return {"name": name, "generation": generation, "crc32c": _checksum(data)}

    def _throttle(self, bucket, name):
        now = time.monotonic()
        if now < self._changed_at.get((bucket, name), float("-inf")) + self.write_interval:
            self.throttled += 1
            message = "The object exceeded the rate limit for object mutation operations."
            flask.abort(refuse(429, message, "rateLimitExceeded"))
        self._changed_at[bucket, name] = now


def _checksum(data):
    return base64.b64encode(google_crc32c.value(data).to_bytes(4)).decode()
