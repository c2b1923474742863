"""SliceLine's top slice for each incident in a folder of .npz files, with each of several settings."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from sliceline import Slicefinder

warnings.simplefilter("ignore")
found = {}
for path in Path(sys.argv[1]).glob("*.npz"):
    incident = np.load(path)
    values, codes = np.unique(incident["attributes"], return_inverse=True)  # it takes only numbers
    codes = codes.reshape(incident["attributes"].shape)
    for alpha in 0.8, 0.95, 0.99:
        finder = Slicefinder(alpha=alpha, k=1, max_l=2, min_sup=10, verbose=False)
        finder.fit(codes, incident["failed"])
        top = finder.top_slices_[0] if len(finder.top_slices_) else []
        named = zip(incident["fields"].tolist(), top, strict=False)
        part = {name: str(values[int(code)]) for name, code in named if code is not None}
        found.setdefault(alpha, {})[path.stem] = part
print(json.dumps(found))
