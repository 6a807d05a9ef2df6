<qgis version="3.22" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
      <colorPalette>
        <paletteEntry value="1" label="class 1" color="#cc6677" alpha="255" />
        <paletteEntry value="2" label="class 2" color="#ddcc77" alpha="255" />
        <paletteEntry value="3" label="class 3" color="#117733" alpha="255" />
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>
