"""Run under torchrun: writes this rank's draws, made directly and in two sorts of worker."""

import json
import os
import sys
from pathlib import Path

from torch import distributed
from torch.utils.data import DataLoader

from fastmix import Mixup
from fastmix.torch import Loader

from .test_workers import DATA, epoch, make_loader

if __name__ == "__main__":
    mix = Mixup(4, seed=0)  # Before the group exists, as scripts often have it.
    distributed.init_process_group("gloo")
    del os.environ["RANK"]  # Other launchers set none.
    drawn = epoch(make_loader(mix, multiprocessing_context="spawn"))
    drawn += epoch(Loader(DataLoader(DATA, 4), mix))
    drawn += epoch(make_loader(mix, multiprocessing_context="fork"))
    Path(sys.argv[1], f"{distributed.get_rank()}.json").write_text(json.dumps(drawn))
    distributed.destroy_process_group()
