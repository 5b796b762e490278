"""Token merging (after Bolya et al., 2023): a transformer's later blocks process similar patches as one token."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
lazy from timm.layers import Attention
lazy from timm.models.vision_transformer import Block

from dld_core.base.errors import CuratorError

START_DEPTH_FRACTION = 0.42  # early blocks need every patch at its position, so merging starts near the middle
FIRST_KEPT_FRACTION = 0.65  # of the patches, after the first merging block
LAST_KEPT_FRACTION = 0.3  # after the last; the fractions between fall geometrically
_ABOVE_MAX_COSINE_DISTANCE = 3


class MergingBlocks(nn.Module):
    """Replaces the blocks of a timm vision transformer that pools with its class token."""

    def __init__(self, blocks: nn.Sequential, prefix_count: int) -> None:
        super().__init__()
        start = int(START_DEPTH_FRACTION * len(blocks))
        self.early_blocks = blocks[:start]
        self.merging_blocks = blocks[start:-1]
        self.last_block = blocks[-1]
        decay = (LAST_KEPT_FRACTION / FIRST_KEPT_FRACTION) ** torch.linspace(0, 1, len(self.merging_blocks))
        self.kept_fractions = (FIRST_KEPT_FRACTION * decay).tolist()
        self.prefix_count = prefix_count  # the class and register tokens, which are never merged

    def forward(self, x: Tensor) -> Tensor:
        x = self.early_blocks(x)
        patch_count = x.shape[1] - self.prefix_count
        token_sizes = torch.ones(x.shape[:2], device=x.device)
        block: Any
        for block, kept_fraction in zip(self.merging_blocks, self.kept_fractions, strict=True):
            update, class_attention = _apply_attention(block.attn, block.norm1(x), _get_size_bias(token_sizes, x.dtype))
            x = x + block.ls1(update)
            kept_count = max(1, round(kept_fraction * patch_count))
            x, token_sizes = merge_patch_tokens(x, token_sizes, class_attention, self.prefix_count, kept_count)
            x = x + block.ls2(block.mlp(block.norm2(x)))
        return self.last_block(x, attn_mask=_get_size_bias(token_sizes, x.dtype))


def enable_token_merging(model: Any) -> None:
    """Replace the blocks of `model` with MergingBlocks. Raises CuratorError for other architectures."""
    is_supported = getattr(model, "global_pool", "") == "token" and all(
        type(block) is Block and type(block.attn) is Attention and getattr(block.attn, "gate", None) is None
        for block in getattr(model, "blocks", [None])
    )
    if not is_supported:
        raise CuratorError("Merging needs a plain vision transformer from timm. Set merging to auto or off.")
    model.blocks = MergingBlocks(model.blocks, model.num_prefix_tokens)


def merge_patch_tokens(
    x: Tensor, token_sizes: Tensor, class_attention: Tensor, prefix_count: int, kept_count: int
) -> tuple[Tensor, Tensor]:
    """Merge the patch tokens of `x` (batch, tokens, width) down to `kept_count`, and return them with their sizes.

    `token_sizes` (batch, tokens) counts the patches in each token. A token is kept if it is far from every token with
    more `class_attention`. Each other token is averaged into the most similar kept one.
    """
    patches = x[:, prefix_count:].float()
    patch_sizes = token_sizes[:, prefix_count:]
    patch_attention = class_attention[:, prefix_count:]
    batch_size, patch_count, _ = patches.shape

    unit_patches = normalize(patches, dim=-1)
    distance = 1 - unit_patches @ unit_patches.mT
    attention_rank = patch_attention.argsort(stable=True).argsort()
    is_not_higher_ranked = attention_rank[:, :, None] >= attention_rank[:, None]
    distance_to_higher_ranked = distance.masked_fill(is_not_higher_ranked, _ABOVE_MAX_COSINE_DISTANCE).amin(-1)
    kept_indices = (distance_to_higher_ranked * patch_attention.sqrt()).topk(kept_count).indices

    assignment = distance.gather(1, kept_indices[..., None].expand(-1, -1, patch_count)).argmin(1)
    # Each kept token is assigned to itself, also when several are equal.
    assignment.scatter_(1, kept_indices, torch.arange(kept_count, device=x.device).expand_as(kept_indices))
    weights = torch.zeros(batch_size, kept_count, patch_count, device=x.device)
    weights.scatter_(1, assignment[:, None], patch_sizes[:, None])
    merged_sizes = weights.sum(-1)
    merged_patches = (weights / merged_sizes[..., None]) @ patches
    return (
        torch.cat([x[:, :prefix_count], merged_patches.to(x.dtype)], 1),
        torch.cat([token_sizes[:, :prefix_count], merged_sizes], 1),
    )


def _get_size_bias(token_sizes: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the attention bias with which a merged token receives the attention of all its patches."""
    return token_sizes.log().to(dtype)[:, None, None]


def _apply_attention(attention: Any, x: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Return the layer's output, and the class token's attention to each token, averaged over the heads."""
    query, key, value = attention.qkv(x).unflatten(-1, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
    logits = attention.q_norm(query) * attention.scale @ attention.k_norm(key).mT
    weights = logits.add_(bias).softmax(-1)
    attended = (weights @ value).transpose(1, 2).flatten(2)
    return attention.proj(attention.norm(attended)), weights[:, :, 0].float().mean(1)
