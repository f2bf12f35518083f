"""Maps kernels/ into the wheel as fastmix/kernels; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

# kernels/ has no __init__.py: as a top-level package it would shadow Hugging Face's `kernels`.
setup(
    packages=[*find_packages(include=["fastmix", "fastmix.*"]), "fastmix.kernels"],
    package_dir={"fastmix.kernels": "kernels"},
    package_data={"fastmix": ["py.typed"], "fastmix.kernels": ["*.cu", "*.cuh"]},
)
