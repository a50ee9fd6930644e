# The comparison that `dvc repro` runs. `recolab run --config params.yaml` runs the same one.
version: 1

# With no network, write `demo` (simulated) here. data.dvc stays as it is.
dataset: ml-100k
data: {}  # data options, such as {user_col: customer}
expectations: []  # your own checks on the data

task: null  # each that the data allows
split: null  # with null, MovieLens keeps its literature's splits, and other data is cut in time
cutoff: null  # the test window's first instant; with null, the window ends with the log
horizon: null  # each window's length, such as 14d
windows: null  # how many validation windows
scenario: null  # for-you, next-item, cart or related; with null, the data decides
test: null
test_fraction: 0.1
allow_seen: null  # with null, true where people choose the same items again
incumbent: null  # what you run today: a function such as mine.py:incumbent, or a table of lists
metric: null  # each task's default
k: 10
seed: 0
tune: 0  # trials for each model, on validation rows
repeats: 1  # model seeds
folds: 5  # with split: kfold

models:
  rating: [bias, item-knn, mf, bpmf, autorec, deepfm]
  ranking: [popular, trending, covisit, ials, ease, content, ranker, autorec, deepfm, neumf, caser]

# Changes to a model's defaults, such as `mf: {n_factors: 64}`. `recolab models` lists them.
# DVC needs a line for each model that it runs.
settings:
  popular: {}
  trending: {}
  repeat: {}
  covisit: {}
  bias: {}
  user-knn: {}
  item-knn: {}
  svd: {}
  mf: {}
  als: {}
  pmf: {}
  bpmf: {}
  bpr: {}
  ials: {}
  ease: {}
  graph: {}
  fm: {}
  bfm: {}
  content: {}
  autorec: {}
  deepfm: {}
  neumf: {}
  caser: {}
  sasrec: {}
  blend: {}
  ranker: {}
