"""Well-known packages that are installed by another name than they are imported by."""

DISTRIBUTIONS = {
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "PIL": "pillow",
    "yaml": "pyyaml",
    "cv2": "opencv-python",
    "absl": "absl-py",
    "tree": "dm-tree",
    "haiku": "dm-haiku",
    "orbax": "orbax-checkpoint",
    "hydra": "hydra-core",
}
