"""Graph networks."""

from benchmarks.advice.programs.steps import DEVICE, train


def classify_nodes(model, nodes, degree, fixes):
    import torch
    from torch_geometric.utils import to_torch_csr_tensor

    with torch.device(DEVICE):
        features, labels = torch.randn(nodes, model.in_channels), torch.randint(model.out_channels, (nodes,))
        edges = torch.randint(nodes, (2, degree * nodes))
    edges = to_torch_csr_tensor(edges, size=(nodes, nodes)) if "sparse" in fixes else edges
    optimizer = torch.optim.Adam(model.to(DEVICE).parameters())
    return train(lambda: torch.nn.functional.cross_entropy(model(features, edges), labels), optimizer, fixes)


def sage(fixes, batch=200):
    """PyTorch Geometric's GraphSAGE in training, on a whole graph of `batch` thousand nodes."""
    from torch_geometric.nn import GraphSAGE

    return classify_nodes(GraphSAGE(128, 256, 3, 40), 1000 * batch, 8, fixes)


def gcn(fixes, batch=120):
    """Its graph convolutional network, whose edges have weights, on a denser graph."""
    from torch_geometric.nn import GCN

    return classify_nodes(GCN(500, 128, 3, 47, cached=True), 1000 * batch, 25, fixes)


def gin(fixes, batch=300):
    """Its graph isomorphism network, with a perceptron in each layer."""
    from torch_geometric.nn import GIN

    return classify_nodes(GIN(100, 192, 4, 47), 1000 * batch, 14, fixes)
