"""The hand-set constants of the scoring. docs/method.md has the formulas, and `detector_weights` the fitted ones."""

MIN_COSINE_DIMENSION = 16  # cosine discards a vector's length, which in fewer dimensions is much of its information

# Bursts
BURST_DISTANCES = (0.05, 0.1, 0.2)  # bounds on 1 - similarity of consecutive frames, each of which is tried
MIN_BURST_PURITY = 0.9  # of its frames share one label; similar samples that were labeled separately are no burst
BURST_GAP_RATIO = 2.0  # no other sample is within this multiple of that bound
GROUP_CONFIDENCE = 0.95  # that the members of a burst or duplicate group share their true class

# View fusion
LAYER_VIEW_WEIGHT = 0.7  # the layer view's fraction of the variance of the fused features
MIN_FUSION_Z_SCORE = 2.0  # standard errors by which the fused features must beat the weak view

# Kernel ridge regression
LANDMARK_COUNT = 1200  # of the Nyström approximation; more cost time and change little
COARSE_LANDMARK_COUNT = 600  # for the smooth start and for a cluster's mean score, which need less precision
MAX_RIDGE_SAMPLES = 60_000  # bounds the memory of the fit
RIDGE_GAIN_EXPONENT = 0.55  # raises the scores of a class with a weak response, such as a small one, toward 1

# The terms of the class logits
LOCAL_VOTE_INVERSE_TEMPERATURE = 20.0  # a neighbor that is 0.05 less similar than the nearest has the weight 1/e
NEAREST_EXEMPLAR_COUNT = 3  # per class, over which the cosine is averaged; one alone may have a wrong label
CANDIDATE_COUNT = 5  # classes kept per sample; the others have negligible probability

# Refinement
ROUND_COUNT = 5  # further rounds change few labels
MIN_SMOOTH_START_NOISE_RATE = 0.25  # above it, one wrong label can be the majority among similar samples
SMOOTH_PENALTY = 0.05  # the smooth start's ridge penalty, per sample of the median class

# Noise model
CONFIDENT_FRACTION = 0.7  # of each predicted class, by margin, on which the transition odds are estimated
MIN_CONFIDENT_PROBABILITY = 0.7  # that the top class of those samples must also reach
AMBIGUITY_SLOPES = [step / 4 for step in range(13)]  # the grid for b, the growth of errors with ambiguity
AMBIGUITY_SLOPE_PENALTY = 0.2  # on b², so that a few samples cannot produce a steep slope

# Class similarity
MAX_EXEMPLARS = 1000  # per class
SIMILARITY_RANK_RANGE = (0.06, 0.2)  # of the exemplars by cosine: beyond a group of outliers, within one mode

# Out-of-distribution (OOD) detection
SCORE_SPREAD_RANGE = (0.03, 0.12)  # 80th minus 50th percentile of OOD scores; a lower one is scaled toward the upper
OUTLIER_MASS_EXPONENT = 4  # of the off-topic probabilities, so that only clear outliers indicate the prevalence
CURATED_PREVALENCE_RATIO = 0.12  # an obvious drawing in a curated dataset is thus not clean, but is not excluded
PHOTO_QUANTILE = 0.25  # of a class along the non-photo direction; it lies among the photos even if half are drawings
OOD_NEIGHBOR_COUNT = 10  # over which the non-photo projection and the neighbor agreement are smoothed
MAX_OOD_PROBABILITY = 0.89  # before any decision: only the user knows the scope of their classes
NOVEL_CLASS_THRESHOLD = 0.62  # of the class's median neighbor agreement or, if unlabeled, neighbor similarity
NOVEL_CLASS_SLOPE = 25.0  # in log-odds; steep, as samples of a real class rarely fall below the threshold

# Mislabeled clusters
CLUSTER_COUNTS = (5, 8, 12, 20)  # per class; a mislabeled group of unknown size fills a cluster in some of them
MAX_CLUSTERED_SAMPLES = 12_000  # the others are assigned to the nearest center
MAX_CLUSTER_ERROR_LOG_ODDS = 0.5  # a rare subclass has a margin too, so no cluster is sure before a decision

# Class overlap
OVERLAP_Z_SCORE = 3.0  # standard errors by which the correlation of label and prediction must exceed 0
OVERLAP_CORRELATION_RANGE = (0.04, 0.55)  # bounds that critical value, for very large and very small classes
MIN_CONFUSED_FRACTION = 0.25  # of a class must be predicted as another for the pair to be tested
MIN_RETAINED_FRACTION = 0.05  # a class that would retain no more of its labels counts as overlapping

# Feedback from decisions. Prior standard deviations are in log-odds.
STYLE_DIMENSION = 192  # more cost memory and find no more errors
FLIP_PRIOR_STDS = (0.35, 0.2)  # of the shift and of the change of slope
CLUSTER_PRIOR_STDS = (0.7, 0.1)
OOD_PRIOR_STDS = (1.0, 0.2)
MIN_CALIBRATION_SLOPE = 0.7  # the queue shows too few typical samples to prove that they are uncertain too
CALIBRATION_LOG_ODDS_RANGE = (-6, 6)  # more extreme log-odds are not scaled further
OOD_STYLE_PRIOR_STD = 2.5  # one exclusion makes similar samples likely OOD, and a few kept samples clear theirs
CLUSTER_STYLE_PRIOR_STD = 4.0  # one or two decisions resolve a cluster
MIN_SUSPECT_CLUSTER_SIZE = 3  # samples that are not clean, from which a cluster is flagged as a whole

# Suggestions and partition
EXCLUSION_THRESHOLD = 0.5  # the OOD probability above which exclusion is suggested
MAX_CLEAN_ERROR_PROBABILITY = 0.1
MIN_NOISY_CONFIDENCE = 0.9
