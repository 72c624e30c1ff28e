"""Drawing a generated clip: drifting clouds, swaying trees, falling leaves, noise, and birds."""

import cv2
import numpy as np

CONTRAST = np.array([0.7, 0.35, 0.15, 0.06])  # of a bird against what is behind it, by grade
HALF_SPAN = np.array([9.0, 8.0, 7.0, 6.0])
GRADE_SHARES = (0.35, 0.3, 0.2, 0.15)
SUBPIXEL_BITS = 4
MARGIN = 12  # birds turn back this far from the edge


class Scene:
    def __init__(
        self,
        size: tuple[int, int],
        birds: int,
        rng: np.random.Generator,
        pan: float = 0,
        infrared: bool = False,
    ) -> None:
        self._size, self._rng, self._infrared = np.array(size), rng, infrared
        depth = np.linspace(0, 1, size[1], dtype=np.float32)[:, None, None]
        self._sky = rng.uniform((170, 120, 80), (235, 180, 140)).astype(np.float32) + 35 * depth
        self._clouds = (self._texture(40) + 0.4 * self._texture(12)).clip(0, 1.5)[..., None] * 30
        skyline = rng.uniform(0.65, 0.95) + 0.07 * self._texture(20)[:1] + 0.05 * self._texture(4)
        self._canopy = ((depth[..., 0] - skyline) * 30).clip(0, 1).astype(np.float32)
        self._foliage = (70, 115, 90) + 16 * self._texture(3)[..., None]
        self._wind, self._sway = rng.uniform(-1, 1), rng.uniform(0.3, 1.5)
        self._pan = np.copysign(pan, self._wind)
        self._noise = rng.uniform(1.5, 4)

        self.grades = rng.choice(len(GRADE_SHARES), birds, p=GRADE_SHARES)
        self._half_spans = HALF_SPAN[self.grades] * rng.uniform(0.8, 1.2, birds)
        self._starts = rng.random((birds, 2)) * size
        heading, speed = rng.uniform(0, 2 * np.pi, birds), rng.uniform(1.5, 4, (birds, 1))
        self._velocities = speed * np.column_stack([np.cos(heading), np.sin(heading)])
        self._beats = rng.uniform(0, 2 * np.pi, birds)
        leaves = rng.integers(2, 7)
        self._leaves = rng.random((leaves, 2)) * size, rng.uniform((-2, 1), (2, 3), (leaves, 2))

    def render(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the BGR image and the birds' whole-pixel corners."""
        sky = (
            self._sky
            + self._shifted(self._clouds[..., 0], (self._wind + self._pan) * frame)[..., None]
        )
        sway = self._sway * np.sin(0.6 * frame) + self._pan * frame
        canopy = self._shifted(self._canopy, sway)[..., None]
        image = sky * (1 - canopy) + self._shifted(self._foliage, sway) * canopy

        shade = np.zeros(image.shape[:2], np.uint8)
        for centre in (self._leaves[0] + frame * self._leaves[1]) % self._size:
            cv2.circle(shade, _fixed(centre).tolist(), 28, 110, -1, cv2.LINE_AA, SUBPIXEL_BITS)
        boxes = []
        for outline, grade in zip(self._birds(frame), self.grades, strict=True):
            darkness = int(255 * CONTRAST[grade])
            cv2.polylines(shade, [_fixed(outline)], False, darkness, 2, cv2.LINE_AA, SUBPIXEL_BITS)
            boxes.append([*outline.min(0) - 2, *outline.max(0) + 3])
        image = image * (1 - shade[..., None] / np.float32(255))
        image += self._noise * self._rng.standard_normal(image.shape, np.float32)
        if self._infrared:  # white is hot: birds and trees are bright against a cold sky
            image[:] = 255 - image[..., 1:2]
        corners = np.round(boxes).clip(0, np.tile(self._size, 2)).astype(int)
        return image.clip(0, 255).astype(np.uint8), corners

    def _birds(self, frame: int) -> np.ndarray:
        """Return (birds, 5, 2): each bird's line from wing tip through body to wing tip."""
        room = self._size - 2 * MARGIN
        centres = MARGIN + np.abs((self._starts + frame * self._velocities) % (2 * room) - room)
        lift = np.sin(self._beats + 0.9 * frame)[:, None]
        x = np.broadcast_to([-1, -0.5, 0, 0.5, 1], (len(lift), 5))
        y = np.array([0, -0.4, 0.25, -0.4, 0]) + lift * np.array([0.5, 0.1, 0, 0.1, 0.5])
        return centres[:, None] + np.stack([x, y], axis=-1) * self._half_spans[:, None, None]

    def _texture(self, grain: int) -> np.ndarray:
        coarse = self._rng.standard_normal(self._size[::-1] // grain + 2, np.float32)
        return cv2.resize(coarse, self._size.tolist(), interpolation=cv2.INTER_CUBIC)

    def _shifted(self, layer: np.ndarray, dx: float) -> np.ndarray:
        shift = np.array([[1, 0, dx], [0, 1, 0]], float)
        size = self._size.tolist()
        return cv2.warpAffine(layer.astype(np.float32), shift, size, borderMode=cv2.BORDER_REFLECT)


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.round(points * 2**SUBPIXEL_BITS).astype(np.int32)
