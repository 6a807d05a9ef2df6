<PAMDataset>
  <PAMRasterBand band="1">
    <CategoryNames>
      <Category />
      <Category>class 1</Category>
      <Category>class 2</Category>
      <Category>class 3</Category>
    </CategoryNames>
    <GDALRasterAttributeTable tableType="thematic">
      <FieldDefn index="0">
        <Name>Value</Name>
        <Type>0</Type>
        <Usage>5</Usage>
      </FieldDefn>
      <FieldDefn index="1">
        <Name>Class</Name>
        <Type>2</Type>
        <Usage>2</Usage>
      </FieldDefn>
      <FieldDefn index="2">
        <Name>Red</Name>
        <Type>0</Type>
        <Usage>6</Usage>
      </FieldDefn>
      <FieldDefn index="3">
        <Name>Green</Name>
        <Type>0</Type>
        <Usage>7</Usage>
      </FieldDefn>
      <FieldDefn index="4">
        <Name>Blue</Name>
        <Type>0</Type>
        <Usage>8</Usage>
      </FieldDefn>
      <Row index="0">
        <F>1</F>
        <F>class 1</F>
        <F>204</F>
        <F>102</F>
        <F>119</F>
      </Row>
      <Row index="1">
        <F>2</F>
        <F>class 2</F>
        <F>221</F>
        <F>204</F>
        <F>119</F>
      </Row>
      <Row index="2">
        <F>3</F>
        <F>class 3</F>
        <F>17</F>
        <F>119</F>
        <F>51</F>
      </Row>
    </GDALRasterAttributeTable>
  </PAMRasterBand>
</PAMDataset>
