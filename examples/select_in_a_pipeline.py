"""Select five features with FFSR, and score the pipeline on held-out rows."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from distfs import FFSR, FeatureSelector

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = make_pipeline(StandardScaler(), KNeighborsClassifier())
all_features_score = model.fit(X_train, y_train).score(X_test, y_test)

selector = FeatureSelector(model, FFSR(pool_size=12), n_features_to_select=5)
subset_score = make_pipeline(selector, model).fit(X_train, y_train).score(X_test, y_test)

print("Selected:", ", ".join(selector.get_feature_names_out()))
print(f"Scored {selector.n_evaluations_} subsets on the {selector.engine_} engine.")
print(
    f"Held-out accuracy: {subset_score:.3f}, against {all_features_score:.3f} with all {X.shape[1]} features."
)
