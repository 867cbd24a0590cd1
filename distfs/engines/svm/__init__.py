"""The SVM engine: libsvm's problem, solved in small working sets with no large kernel cache."""
