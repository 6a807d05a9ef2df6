"""The demo's job as a plain scikit-learn script: `python plain_demo.py MAP CORES`."""

import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from joblib import Parallel, delayed
from scipy import ndimage
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

data, output, cores = Path(__file__).parents[1] / "sample_data", sys.argv[1], int(sys.argv[2])
with (
    rasterio.open(data / "raleigh.tif") as scene,
    rasterio.open(data / "training_mask.tif") as mask,
):
    values, valid, profile = scene.read(), scene.read_masks().all(axis=0), mask.profile
    labels = mask.read(1) * valid

regions, _ = ndimage.label(labels, np.ones((3, 3)))
scaler = MinMaxScaler((-1, 1))
X = scaler.fit_transform(values[:, labels > 0].T)
grid = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
search = GridSearchCV(SVC(), grid, cv=StratifiedGroupKFold(10), n_jobs=cores)
search.fit(X, labels[labels > 0], groups=regions[labels > 0])

parts = np.array_split(scaler.transform(values[:, valid].T), cores)
classes = np.zeros_like(labels)
classes[valid] = np.concatenate(Parallel(cores)(delayed(search.predict)(part) for part in parts))
with rasterio.open(output, "w", **profile) as file:
    file.write(classes, 1)

_, _, points, (codes,) = pyogrio.raw.read(data / "test_points.gpkg", columns=["code"])
with rasterio.open(output) as file:
    mapped = np.ravel(list(file.sample(shapely.get_coordinates(shapely.from_wkb(points)))))
print(search.best_params_, search.best_score_, np.mean((mapped == codes)[mapped > 0]))
