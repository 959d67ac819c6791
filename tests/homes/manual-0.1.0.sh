# Every request of 0.1.0's README and tutorial, as it stood there. Never change them.

curl 'localhost:8000/datasets?name=birds' -F file=@data/penguins.csv
curl localhost:8000/train -H 'content-type: application/json' -d '{"name": "mass", "algorithm": "ols",
     "dataset": "birds", "target": "body_mass_g", "features": ["species", "sex", "flipper_length_mm"]}'
curl localhost:8000/predict -H 'content-type: application/json' -d '{"model": "mass", "interval": 0.95,
     "rows": [{"species": "Gentoo", "sex": "female", "flipper_length_mm": 212}]}'
curl localhost:8000/evaluate -H 'content-type: application/json' -d '{"model": "mass"}'

post() { curl "localhost:8000/$1" -H 'content-type: application/json' -d "$2"; echo; }

post train '{"dataset": "sonar", "target": "V60", "positive_class": "M", "holdout": {"every": 3},
             "algorithm": "ols", "name": "sonar-ols"}'
post evaluate '{"model": "sonar-ols"}'
curl localhost:8000/models/sonar-ols/charts/roc.png -o roc.png

post train '{"dataset": "sonar", "target": "V60", "positive_class": "M", "holdout": {"every": 3},
             "algorithm": "ridge", "name": "sonar-ridge"}'
post evaluate '{"model": "sonar-ridge", "compare": "sonar-ols"}'

post evaluate '{"model": "sonar-ridge", "threshold": 0.3}'
post predict '{"model": "sonar-ridge", "dataset": "sonar", "threshold": 0.3, "keep": ["V60"]}'

post train '{"dataset": "wine", "target": "quality", "algorithm": "stepwise", "name": "wine"}'

post train '{"dataset": "wine", "target": "quality", "algorithm": "lasso", "name": "wine",
             "select": {"rule": "1se"}, "bootstrap": 100}'
curl localhost:8000/models/wine:2/charts/path.svg -o path.svg
post evaluate '{"model": "wine:1", "compare": "wine:2"}'

curl -X PUT localhost:8000/models/wine/aliases/live -H 'content-type: application/json' -d '{"version": 1}'
curl 'localhost:8000/predict?model=wine&interval=0.9' -H 'accept: text/csv' --data-binary @data/wine.csv -o scored.csv

head -16 data/abalone.csv | curl 'localhost:8000/datasets?name=few' --data-binary @-
post train '{"dataset": "few", "target": "rings", "features": ["shell_weight"], "algorithm": "ols",
             "degree": [1, 2, 3, 6, 9], "cv": {"folds": "loo"}, "name": "curve"}'
curl localhost:8000/models/curve/charts/fit.png -o fit.png
