"""What every store adapter must do. Subclass it, and give it a fixture `store`."""

from concurrent.futures import ThreadPoolExecutor


class StoreContract:
    def test_a_missing_key_is_none(self, store):
        assert store.get("v1/absent") is None
        assert store.list("v1/") == []

    def test_folders_are_one_level_of_a_listing(self, store):
        assert store.folders("v1/t/") == []
        for key in ("v1/t/a/x", "v1/t/a/deep/y", "v1/t/a-b/x", "v1/t/c/x", "v1/t/file", "v1/u/d/x"):
            store.create(key, b"1")
        store.delete("v1/t/c/x")
        assert store.folders("v1/t/") == ["a", "a-b"]

    def test_create_happens_once(self, store):
        version = store.create("v1/a/b.json", b"\x00first\xff")
        assert store.create("v1/a/b.json", b"second") is None
        assert store.get("v1/a/b.json") == (b"\x00first\xff", version)

    def test_replace_needs_the_current_version(self, store):
        first = store.create("v1/key", b"1")
        second = store.replace("v1/key", b"2", first)
        assert store.replace("v1/key", b"3", first) is None
        assert store.get("v1/key") == (b"2", second)

    def test_replace_creates_nothing(self, store):
        version = store.create("v1/key", b"1")
        store.delete("v1/key")
        assert store.replace("v1/key", b"2", version) is None
        assert store.get("v1/key") is None

    def test_delete_can_be_repeated(self, store):
        store.create("v1/key", b"1")
        store.delete("v1/key")
        store.delete("v1/key")
        assert store.list("v1/") == []

    def test_list_is_deep_sorted_and_stays_below_its_prefix(self, store):
        for key in ("v1/a/z", "v1/a/b/c", "v1/ab/d", "v2/a/e"):
            store.create(key, b"x")
        assert store.list("v1/a/") == ["v1/a/b/c", "v1/a/z"]

    def test_one_of_many_racers_wins(self, store):
        with ThreadPoolExecutor(6) as pool:
            created = list(pool.map(lambda n: store.create("v1/key", b"c%d" % n), range(6)))
            (version,) = filter(None, created)
            replaced = list(
                pool.map(lambda n: store.replace("v1/key", b"r%d" % n, version), range(6))
            )
        (winner,) = (n for n, result in enumerate(replaced) if result)
        assert store.get("v1/key").data == b"r%d" % winner
