"""Every figure that we quote from the two texts: printed beside ours, never used in their place."""

__all__: list[str] = []

# Druck, Mann and McCallum 2008. A row: features labelled; macro-F1 of feature voting, feature
# labeling, labeled only and GE-FL, where * means that GE-FL is significantly better; labelled
# instances required; estimated speed-up.
TABLES = {
    "table1": {
        "movie": "43.7 0.763* 0.766* 0.772* 0.797 150 15.0",
        "sraa": "97.5 0.630* 0.596* 0.585* 0.651 160 8.0",
        "webkb": "88.8 0.496* 0.477* 0.745* 0.774 70 3.5",
        "med-space": "50.0 0.907* 0.932* 0.930* 0.952 90 9.0",
        "ibm-mac": "43.7 0.853 0.864 0.861 0.855 110 11.0",
        "baseball-hockey": "50.0 0.925* 0.927* 0.939* 0.954 200 20.0",
        "20-newsgroups": "494.4 0.554* 0.560* 0.643* 0.704 650 6.5",
        "financial-healthcare": "50.0 0.653 0.443* 0.539* 0.583 50 5.0",
        "sector.top": "163.9 0.664* 0.657* 0.719* 0.730 140 4.0",
    },
    "table2": {
        "movie": "4.6 0.616 0.608 0.607* 0.623 20 2.0",
        "sraa": "29.5 0.577 0.526* 0.520* 0.559 80 4.0",
        "webkb": "17.5 0.514* 0.513* 0.593* 0.615 20 1.0",
        "med-space": "14.3 0.857* 0.862* 0.867* 0.927 40 4.0",
        "ibm-mac": "10.4 0.740* 0.817 0.762* 0.817 50 5.0",
        "baseball-hockey": "10.8 0.779* 0.840* 0.853* 0.915 40 4.0",
        "20-newsgroups": "269.6 0.493* 0.514* 0.585* 0.667 300 3.0",
        "financial-healthcare": "9.4 0.552* 0.456* 0.595 0.588 50 5.0",
        "sector.top": "50.7 0.538* 0.534* 0.544* 0.596 60 1.7",
    },
}
FEATURES_PER_DOCUMENT = 5  # 5.1: labelled in the same time, after Raghavan et al.
SCHAPIRE_ERROR, BOOSTING_ERROR = 0.49, 0.64  # 5.2
REUTERS_BREAK_EVEN, WMSVM_BREAK_EVEN = 0.630, 0.53  # 5.3
TANDEM_GE_FL, TANDEM_LEARNING = 0.477, 0.354  # 5.4
USER_STUDY_SPEED_UP = 3.7  # Section 6

# Table 3, for users 1 to 3: precision and recall on documents, then on features.
TABLE3 = {
    "ibm-mac": [(0.90, 0.58, 0.80, 1.00), (0.92, 0.37, 0.50, 0.80), (0.91, 0.75, 0.86, 1.00)],
    "med-space": [(0.95, 0.86, 0.73, 1.00), (0.98, 0.80, 0.52, 0.96), (0.99, 0.75, 0.67, 1.00)],
    "baseball-hockey": [
        (0.98, 0.84, 0.52, 0.92),
        (0.96, 0.71, 0.41, 1.00),
        (0.96, 0.83, 0.54, 1.00),
    ],
}
# Table 4: the features that all three users labelled.
TABLE4 = {
    "ibm-mac": {"comp.sys.ibm.pc.hardware": "hp, dos, ibm", "comp.sys.mac.hardware": "apple, mac"},
    "med-space": {
        "sci.med": (
            "blood, cancer, care, disease, doctor, doctors, drugs, health, medical, medicine, "
            "pain, patients, vitamin, yeast"
        ),
        "sci.space": (
            "earth, launch, mars, mission, moon, nasa, orbit, planet, satellite, shuttle, sky, "
            "space, universe"
        ),
    },
    "baseball-hockey": {
        "rec.sport.baseball": "ball, baseball, braves, cubs, hit, hitter, jays, pitching, runs",
        "rec.sport.hockey": "flyers, goal, hockey, leafs, nhl, period, shots",
    },
}

# Liang, Jordan and Klein 2009: per-position accuracy on Craigslist ads, with 10, 25 and 100
# labelled examples.
CRAIGSLIST = {
    "ge": (0.746, 0.772, 0.805),
    "codl": (0.747, 0.785, 0.817),
    "measurements": (0.714, 0.765, 0.825),
}
