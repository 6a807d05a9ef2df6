"""The other programs. Each function gives None where its peer is not installed."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.features import shapes

from harness import measure
from svmap.model.libsvm import model_lines


def on_all_cores(call, cores):
    """SVC.predict has one thread but frees the GIL, so it is given every core."""

    def predict(X):
        with ThreadPoolExecutor(cores) as pool:
            return np.concatenate(list(pool.map(call, np.array_split(X, cores))))

    return predict


def intelex_svc(cores, **params):
    if not find_spec("sklearnex"):
        return None
    from sklearnex.svm import SVC

    return SVC(n_jobs=cores, **params)


def intelex_forest(cores):
    if not find_spec("sklearnex"):
        return None
    from sklearnex.ensemble import RandomForestClassifier

    return RandomForestClassifier(random_state=0, n_jobs=cores)


def onnx_predict(fitted, X, cores):
    if not (find_spec("onnxruntime") and find_spec("skl2onnx")):
        return None
    import onnxruntime
    from skl2onnx import to_onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cores, 3
    converted = to_onnx(fitted, X[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(converted.SerializeToString(), options)
    return lambda X: session.run([session.get_outputs()[0].name], {"X": X})[0]


def orfeo_classify(model, scene, output, cores):
    """Orfeo ToolBox's ImageClassifier with one of svmap's models."""
    if not shutil.which("otbcli_ImageClassifier"):
        return None
    machine, statistics = output.with_suffix(".svm"), output.with_suffix(".xml")
    machine.write_text("\n".join(model_lines(model)) + "\n")
    vectors = {"mean": model.scaling.centre, "stddev": model.scaling.spread}
    statistics.write_text(
        '<?xml version="1.0" ?>\n<FeatureStatistics>'
        + "".join(
            f'<Statistic name="{name}">'
            + "".join(f'<StatisticVector value="{value}" />' for value in values)
            + "</Statistic>"
            for name, values in vectors.items()
        )
        + "</FeatureStatistics>"
    )
    files = ["-in", scene, "-model", machine, "-imstat", statistics, "-out", output]
    return measure(
        "otbcli_ImageClassifier", *files, ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS=str(cores)
    )


def orfeo_forest(training_scene, mask, scene, output, cores):
    """The seconds that Orfeo ToolBox takes to map with its default forest and majority filter."""
    if not shutil.which("otbcli_ImageClassifier"):
        return None
    areas, model, plain = (output.with_suffix(end) for end in (".shp", ".rf", ".plain.tif"))
    with rasterio.open(mask) as file:
        codes = file.read(1)
        outlines, values = zip(*shapes(codes, codes > 0, transform=file.transform), strict=True)
        polygons = shapely.to_wkb([shapely.geometry.shape(own) for own in outlines])
        place = {"crs": file.crs.to_wkt(), "geometry_type": "Polygon"}
        pyogrio.raw.write(areas, polygons, [np.array(values, np.int32)], ["code"], **place)

    def call(name, *arguments):
        threads = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(cores)}
        return measure(f"otbcli_{name}", *arguments, **threads).seconds

    inputs = "-io.il", training_scene, "-io.vd", areas, "-sample.vfn", "code"
    call("TrainImagesClassifier", *inputs, "-classifier", "rf", "-io.out", model)
    seconds = call("ImageClassifier", "-in", scene, "-model", model, "-out", plain)
    return seconds + call("ClassificationMapRegularization", "-io.in", plain, "-io.out", output)
