"""The paper suite: the paper's experiments, scaled down to run on two CPU cores."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.data import Case, read_cases, write_cifar_dataset
from benchmarks.fitted_cases import compute_ranking_loss
from benchmarks.label_trajectory import evaluate_label_trajectories
from benchmarks.report import BenchmarkContext, compute_percentage, print_table_header, print_table_row
from dld_core import LabelCleaner, clean_folder
from dld_core.base.settings import BASELINES, Settings
from dld_core.method.arrays import Labels
from dld_core.method.diffusion.networks import build_models
from dld_core.method.evaluation.noise_injection import inject_noise

type SettingsChanges = dict[str, Any]

# Published CIFAR-10 test accuracies, by noise rate in percent: instance-dependent and class-conditional noise.
PUBLISHED_IDN_ACCURACY = {20: 96.98, 40: 96.49, 60: 83.14}
PUBLISHED_CCN_ACCURACY = {
    ("symmetric", 20): 97.22,
    ("symmetric", 40): 97.15,
    ("symmetric", 60): 97.11,
    ("symmetric", 80): 96.48,
    ("asymmetric", 40): 97.13,
}
CIFAR10_PAIRS = {9: 1, 2: 0, 4: 7, 3: 5, 5: 3}  # truck to automobile, bird to airplane, deer to horse, cat and dog
BEST_SETTINGS: SettingsChanges = {"preset": "best", "strong_size": 28}  # the defaults hardly use the strong view
# The published method with a linear encoder, half the width, and a tenth of the epochs at a higher learning rate.
REDUCED_PAPER_SETTINGS: SettingsChanges = {
    "preset": "paper",
    "encoder": "linear",
    "width": 256,
    "epochs": 20,
    "learning_rate": 0.004,
    "warmup": 0.1,
}


class Evaluation(NamedTuple):
    test_accuracy: float  # in percent
    precorrection_accuracy: float  # in percent
    seconds: float


def _evaluate_case(case: Case, **settings: Any) -> Evaluation:
    start_time = time.perf_counter()
    cleaner = LabelCleaner(**settings).fit(case.weak, case.given, case.strong)
    seconds = time.perf_counter() - start_time
    precorrection_accuracy = compute_percentage(cleaner.precorrection_.y_0.top_class == case.true)
    return Evaluation(_compute_test_accuracy(cleaner, case), precorrection_accuracy, seconds)


def _compute_test_accuracy(cleaner: LabelCleaner, case: Case) -> float:
    assert case.test
    test_features, test_labels = case.test
    return compute_percentage(cleaner.predict(test_features) == test_labels)


def _inject_noise(case: Case, noise_type: str, percentage: int, pairs: dict[int, int] | None = None) -> Case:
    labels = Labels.from_given(case.true, case.true.max() + 1)
    given = inject_noise(torch.from_numpy(case.weak), labels, noise_type, percentage / 100, pairs=pairs)
    return replace(case, given=given)


def _hold_out_test_split(case: Case) -> Case:
    """Make every fifth sample a test sample, with its true label."""
    is_test = np.arange(len(case.true)) % 5 == 0
    return replace(case.select_subset(case.name, ~is_test), test=(case.weak[is_test], case.true[is_test]))


def print_setup(context: BenchmarkContext) -> None:
    print(
        "Differences from the paper: 10,000 CIFAR-10 training images, not 50,000; 4,000 CIFAR-100 images in 25\n"
        "classes; DINOv2 features, not CLIP ViT-L/14; one seed. 'Published method' is the paper preset with a\n"
        "linear encoder, width 256 and 20 epochs at a rate of 0.004, and test images have only their weak view.\n"
        "Injected instance-dependent noise comes from a small network on the same features, not from a WideResNet."
    )


def check_published_accuracy(context: BenchmarkContext) -> None:
    cases, accuracies = read_cases(context.data_directory), {}
    print_table_header("Test accuracy on DINOv2 ViT-B/14 at 224 px, 2,000 test images", "IDN %", "Defaults", "Paper")
    for percentage, published_accuracy in PUBLISHED_IDN_ACCURACY.items():
        given = cases[f"cifar10 idn{percentage}"].given
        image_directory, label_path = write_cifar_dataset(context.data_directory, context.work_directory, given)
        project_directory = context.work_directory / "paper-project"
        table = clean_folder(image_directory, label_path, project=project_directory, **BEST_SETTINGS)
        accuracies[percentage] = 100 * table.attrs["accuracy"]["test"]
        print_table_row(percentage, accuracies[percentage], published_accuracy)
    for percentage, accuracy in accuracies.items():
        context.check_at_least(f"Test accuracy at {percentage}% IDN", accuracy, PUBLISHED_IDN_ACCURACY[percentage])


def compare_noise_types(context: BenchmarkContext) -> None:
    cases = read_cases(context.data_directory)
    print_table_header(
        "CIFAR-10 on DINOv2 ViT-S/14, 5,000 test images; accuracy in %",
        "Noise",
        "Test: defaults",
        "Test: published method",
        "Paper",
        "Pre-correction: defaults",
        "Pre-correction: published",
    )
    experiments = [
        (f"IDN {percentage}", cases[f"cifar10 idn{percentage}"], accuracy)
        for percentage, accuracy in PUBLISHED_IDN_ACCURACY.items()
    ]
    for (noise_type, percentage), accuracy in PUBLISHED_CCN_ACCURACY.items():
        case = _inject_noise(cases["cifar10 clean"], noise_type, percentage, CIFAR10_PAIRS)
        experiments.append((f"{noise_type} {percentage}", case, accuracy))
    for name, case, published_accuracy in experiments:
        defaults, published_method = _evaluate_case(case), _evaluate_case(case, **REDUCED_PAPER_SETTINGS)
        print_table_row(
            name,
            defaults.test_accuracy,
            published_method.test_accuracy,
            published_accuracy,
            defaults.precorrection_accuracy,
            published_method.precorrection_accuracy,
        )


def _format_parameter_count(settings: Settings) -> str:
    """Return the size of one CIFAR-10 model on 384 features."""
    image_size = 0 if settings.encoder == "linear" else 32
    model = build_models(384, 10, settings, image_size)[0]
    return f"{sum(parameter.numel() for parameter in model.parameters()) / 1e6:.1f} M"


def compare_ablations(context: BenchmarkContext) -> None:
    case = read_cases(context.data_directory)["cifar10 idn40"]
    variants: dict[str, tuple[SettingsChanges, float]] = {
        "DLD": ({}, 96.49),
        "DLD-1Net": ({"networks": 1}, 96.49),
        "LRA + DLD, without pre-correction": ({"precorrection": "lra"}, 96.03),
        "Pre-correction + LRA-diffusion": ({"model": "lra"}, 95.11),
        "LRA-diffusion": (BASELINES["lra"], 93.68),
        "CARD": (BASELINES["card"], 76.97),
    }
    columns = ("Method", "Test accuracy", "Paper", "Seconds", "Parameters", "With ResNet34")
    print_table_header("Tables F.1 and F.2: CIFAR-10 at 40% IDN, published method", *columns)
    for name, (changes, published_accuracy) in variants.items():
        result = _evaluate_case(case, **REDUCED_PAPER_SETTINGS | changes)
        reduced_size = _format_parameter_count(Settings.from_preset(**REDUCED_PAPER_SETTINGS | changes))
        full_size = _format_parameter_count(Settings.from_preset("paper", **changes))
        print_table_row(name, result.test_accuracy, published_accuracy, result.seconds, reduced_size, full_size)


def compare_methods_on_weak_extractor(context: BenchmarkContext) -> None:
    given = read_cases(context.data_directory)["cifar10 idn40"].given
    methods: dict[str, SettingsChanges] = {"DLD": {}, "LRA-diffusion": BASELINES["lra"], "CARD": BASELINES["card"]}
    title = "Table F.2 with a weak extractor: CIFAR-10 at 40% IDN, published method, 2,000 test images"
    print_table_header(title, "Extractor", *methods)
    image_directory, label_path = write_cifar_dataset(context.data_directory, context.work_directory, given)
    project_directory = context.work_directory / "resnet-project"
    extractor_settings: SettingsChanges = {"extractor": "timm/resnet18.a1_in1k", "size": 96, "strong_size": 0}
    settings = REDUCED_PAPER_SETTINGS | extractor_settings
    accuracies = []
    for changes in methods.values():
        table = clean_folder(image_directory, label_path, project=project_directory, **settings | changes)
        accuracies.append(100 * table.attrs["accuracy"]["test"])
    print_table_row("ResNet18 (ImageNet), 96 px", *accuracies)


def compare_precorrection_strategies(context: BenchmarkContext) -> None:
    clean_case = _hold_out_test_split(read_cases(context.data_directory)["cifar100 clean"])
    variants: dict[str, SettingsChanges] = {
        "LRA-diffusion": BASELINES["lra"],
        "DLD-knn": {"metric": "euclidean", "targets": "onehot", "condition": "weak"},
        "DLD-cos": {"targets": "onehot", "condition": "weak"},
        "DLD-vector": {"condition": "weak"},
        "DLD-ws": {},
    }
    print_table_header("Figure F.1: test accuracy on 25 classes of CIFAR-100, injected IDN", "IDN %", *variants)
    for percentage in (10, 30, 50):
        case = _inject_noise(clean_case, "instance", percentage)
        results = [_evaluate_case(case, **REDUCED_PAPER_SETTINGS | changes) for changes in variants.values()]
        print_table_row(percentage, *(result.test_accuracy for result in results))


def compare_neighbor_counts(context: BenchmarkContext) -> None:
    case = read_cases(context.data_directory)["cifar10 idn40"]
    title = "Figure E.4: K on CIFAR-10 at 40% IDN, published method"
    print_table_header(title, "K", "Test accuracy", "Pre-correction accuracy")
    for neighbor_count in (1, 10, 30, 50, 100):
        result = _evaluate_case(case, **REDUCED_PAPER_SETTINGS, neighbours=neighbor_count)
        print_table_row(neighbor_count, result.test_accuracy, result.precorrection_accuracy)


def compare_departures(context: BenchmarkContext) -> None:
    """Restore one published choice at a time in our defaults."""
    cases_by_name = read_cases(context.data_directory)
    cases = [cases_by_name[name] for name in ("cifar10 idn40", "trashnet sym20", "trashnet clean")]
    cifar, trashnet, _ = cases
    variants: dict[str, SettingsChanges] = {
        "Defaults": {},
        "The published pre-correction": {"precorrection": "published"},
        "One model, on all images": {"folds": 1},
        "Linear outputs": {"head": "linear"},
        "Two networks": {"networks": 2},
        "Both views as the condition": {"condition": "both"},
    }
    columns = [*(f"Left %: {case.name}" for case in cases), *(f"1-AP %: {case.name}" for case in (cifar, trashnet))]
    print_table_header("Departures from the paper", "Variant", *columns, "Memorized %", "Test accuracy", "Seconds")
    for name, changes in variants.items():
        start_time = time.perf_counter()
        cleaners = [LabelCleaner(**changes).fit(case.weak, case.given, case.strong) for case in cases]
        seconds = time.perf_counter() - start_time
        cifar_cleaner, trashnet_cleaner, _ = cleaners
        fits = list(zip(cases, cleaners, strict=True))
        errors = [compute_percentage(cleaner.suggested_labels_ != case.true) for case, cleaner in fits]
        losses = [100 * compute_ranking_loss(case, cleaner.error_probability_) for case, cleaner in fits[:2]]
        # A sample is memorized if its training target is wrong and DLD predicts that target.
        targets = trashnet_cleaner.precorrection_.y_0.top_class
        predicts_target = trashnet_cleaner.prediction_.top_classes.top_class == targets
        memorized = compute_percentage(predicts_target[targets != trashnet.true])
        print_table_row(name, *errors, *losses, memorized, _compute_test_accuracy(cifar_cleaner, cifar), seconds)


def check_trainable_encoder(context: BenchmarkContext) -> None:
    """The frozen features are random here, so any accuracy above chance was learned from the pixels."""
    true = read_cases(context.data_directory)["cifar10 clean"].true
    image_directory, label_path = write_cifar_dataset(context.data_directory, context.work_directory, true, 1500)
    paths = [path.relative_to(image_directory).as_posix() for path in image_directory.glob("*/*.png")]
    embeddings_path = context.work_directory / "noise.npz"
    np.savez(embeddings_path, paths=paths, features=np.random.default_rng(0).normal(size=(len(paths), 2)))
    options: SettingsChanges = {
        "embeddings": embeddings_path,
        "project": context.work_directory / "encoder-project",
        "encoder_size": 16,
        "precorrection": "none",
        "folds": 1,
        "epochs": 4,
        "batch_size": 32,
        "learning_rate": 0.002,
    }
    title = "A trainable encoder on 1,500 CIFAR-10 images, beside random frozen features"
    print_table_header(title, "Encoder", "Test accuracy", "Seconds")
    accuracies = {}
    for encoder in ("linear", "resnet18"):
        results = clean_folder(image_directory, label_path, encoder=encoder, **options).attrs
        accuracies[encoder] = 100 * results["accuracy"]["test"]
        print_table_row(encoder, accuracies[encoder], results["seconds"])
    context.check_at_least("Test accuracy from the pixels alone, where chance is 10", accuracies["resnet18"], 20)


PARTS = {
    "setup": print_setup,
    "noise": compare_noise_types,
    "ablations": compare_ablations,
    "extractors": compare_methods_on_weak_extractor,
    "strategies": compare_precorrection_strategies,
    "neighbors": compare_neighbor_counts,
    "departures": compare_departures,
    "from_label": evaluate_label_trajectories,
    "encoder": check_trainable_encoder,
    "target": check_published_accuracy,
}
