"""Instance events that change no graph, one a minute between ticks, on the pipeline's own clock."""

import yaml

from tests.bench.harness import Figure
from tests.samples import large_model, one_target
from tests.stepper import Stepper


def figures(folder):
    (folder / "model.yaml").write_text(large_model(36))
    file, output = folder / "config.yaml", folder / "out"
    config = one_target(f"{folder}/model.yaml", "graph", {"topologyConfigPath": str(output)})
    file.write_text(yaml.safe_dump(config))
    steps, calls = Stepper(str(file), folder / "store"), 0
    for minute in range(100):
        if minute % 5 == 0:
            steps.tick(20)
        output.unlink(missing_ok=True)  # any publication puts it back
        steps.dispatcher.on_instance_event()
        steps.advance(40 if minute % 5 == 0 else 60)
        calls += output.exists()
    yield Figure("100 events about other people's instances", calls, "calls of the scheduler", 0)
