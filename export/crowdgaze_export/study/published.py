"""What the paper reports, on 800 heads from the i-LIDS underground scene, and what we call each thing."""

METHODS = {"kl": 0.795, "robertson_reid": 0.3225, "beymer": 0.1097, "sherrah": 0.1097}
# Table 1: the rate for poses 1 to 8, then the mean as printed.
MEASURES = {
    "probability": ((0.36, 0.34, 0.38, 0.41, 0.64, 0.36, 0.40, 0.43), 0.42),
    "euclidean": ((0.51, 0.37, 0.68, 0.57, 0.89, 0.81, 0.57, 0.53), 0.62),
    "bhattacharyya": ((0.74, 0.58, 0.63, 0.73, 0.87, 0.75, 0.65, 0.64), 0.70),
    "mahalanobis": ((0.72, 0.68, 0.66, 0.73, 0.81, 0.82, 0.67, 0.74), 0.73),
    "pseudo_bhattacharyya": ((0.76, 0.61, 0.71, 0.81, 0.87, 0.82, 0.70, 0.74), 0.75),
    "kl": ((0.82, 0.64, 0.72, 0.90, 0.90, 0.94, 0.68, 0.76), 0.80),
}
# Figure 7, above 5x5: the rate, and how far it strays.
SIZE_RATE, SIZE_SPREAD = 0.76, 0.04

TITLES = {
    "kl": "Kullback-Leibler",
    "robertson_reid": "Robertson and Reid",
    "robertson_reid_svm": "Robertson and Reid, with the SVM",
    "beymer": "Beymer",
    "sherrah": "Sherrah et al.",
    "default": "crowdgaze's default descriptor",
    "probability": "Probability",
    "euclidean": "Euclidean",
    "bhattacharyya": "Bhattacharyya",
    "mahalanobis": "Mahalanobis",
    "pseudo_bhattacharyya": "Pseudo-Bhattacharyya",
}
