"""PyTorch tensors on a GPU, beside plain PyTorch code and scikit-learn on that machine."""

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

import discrim
from benchmarks.timing import best_time, header, row, shown

ROWS = 1_000_000


def plain_lda(X, y, n_classes):
    """LDA as it is usually written in PyTorch, in the dtype of X and with no checks."""
    counts = torch.bincount(y, minlength=n_classes)
    means = X.new_zeros(n_classes, X.shape[1]).index_add_(0, y, X) / counts[:, None]
    centered = X - means[y]
    weights = torch.linalg.solve(centered.T @ centered / (len(y) - n_classes), means.T)
    bias = torch.log(counts / len(y)) - 0.5 * (means * weights.T).sum(1)
    return lambda X: torch.addmm(bias, X, weights).argmax(1)


def plain_qda(X, y, n_classes):
    """QDA likewise."""
    groups = [X[y == k] for k in range(n_classes)]
    means = torch.stack([rows.mean(0) for rows in groups])
    lower = torch.linalg.cholesky(torch.stack([torch.cov(rows.T) for rows in groups]))
    roots = torch.linalg.inv(lower).mT
    bias = torch.log(torch.bincount(y) / len(y)) - lower.diagonal(0, 1, 2).log().sum(1)

    def predict(X):
        squares = [
            ((X - mean) @ root).square().sum(1) for mean, root in zip(means, roots, strict=True)
        ]
        return (bias - 0.5 * torch.stack(squares, 1)).argmax(1)

    return predict


def on_gpu(call):
    return best_time(lambda: (call(), torch.cuda.synchronize()))


def compare(method, d, n_classes, plain, peer):
    torch.manual_seed(0)
    y = torch.randint(n_classes, (ROWS,), device="cuda")
    means = torch.randn(n_classes, d, device="cuda") * 4 / d**0.5
    X = torch.randn(ROWS, d, device="cuda") + means[y]
    host = X.cpu().numpy(), y.cpu().numpy()
    model, predict = discrim.fit(X, y, method), plain(X, y, n_classes)
    assert (model.predict(X) == predict(X)).float().mean() > 0.999
    assert torch.equal(model.predict(X), model.scores(X).argmax(1))
    assert np.array_equal(model.predict(X[:5000]).cpu(), model.predict(host[0][:5000]))
    times = {
        "fit": [on_gpu(lambda: discrim.fit(X, y, method)), on_gpu(lambda: plain(X, y, n_classes))],
        "predict": [on_gpu(lambda: model.predict(X)), on_gpu(lambda: predict(X))],
    }
    times["fit"].append(best_time(lambda: peer.fit(*host), 0.3))
    times["predict"].append(best_time(lambda: peer.predict(host[0]), 0.3))
    for step, (ours, *others) in times.items():
        name = f"{method} {step}, 1M × {d}, {n_classes:,} classes"
        row(name, shown(ours), *(f"{shown(other)} ({other / ours:.3g}×)" for other in others))


def main():
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    header("float32 rows", "discrim", "plain PyTorch", "scikit-learn, on the CPU")
    compare("lda", 768, 1000, plain_lda, LinearDiscriminantAnalysis(solver="lsqr"))
    compare("qda", 128, 100, plain_qda, QuadraticDiscriminantAnalysis(solver="eigen"))


if __name__ == "__main__":
    main()
